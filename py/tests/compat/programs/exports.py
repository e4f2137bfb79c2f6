from observing import see

import braintrust

# The logger's project is not registered yet, so its export has only a name.
containers = {
    "new logger": braintrust.init_logger("café, & more"),
    "logger": braintrust.init_logger(project_id=braintrust.init("shop", "run").project.id),
    "experiment": braintrust.current_experiment(),
}
for name, container in containers.items():
    with container.start_span(name, propagated_event={"metadata": {"user": "é"}}) as root, root.start_span() as span:
        exported = {"span": span.export(), "container": container.export(), "headers": span.inject({})}
        see(name, {**exported, "id": span.id})
braintrust.flush()
