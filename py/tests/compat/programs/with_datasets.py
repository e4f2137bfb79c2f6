from observing import outcome, see

import braintrust


def cases(rows):
    return {
        row["id"]: {key: row.get(key) for key in ("input", "expected", "output", "tags", "metadata")} for row in rows
    }


def reopened(**options):
    return braintrust.init_dataset("shop", "questions", **options)


dataset = braintrust.init_dataset("shop", "questions", description="Asked often", metadata={"owner": "help"})
for number in range(5):
    dataset.insert({"n": number}, number * 2, ["even" if number % 2 == 0 else "odd"], {"a": {"b": 1}}, f"q{number}")
dataset.insert(input="older name", output="kept as expected", id="alias")
dataset.insert(input="no answer", id="bare")
dataset.flush()
first_version = reopened().version

see("update returns", dataset.update("q1", expected="changed", metadata={"a": {"c": 2}}))
dataset.update("q4", tags=["new"])
see("delete returns", dataset.delete("q2"))
dataset.insert(input="replaced", id="q3")
summary = dataset.summarize()
see("summary", summary.as_dict())
see("printed", str(summary))
see("without data", dataset.summarize(summarize_data=False).as_dict())
see("object", [dataset.id, dataset.name, dataset.description, dataset.project.id, dataset.project.name])

see("rows", cases(reopened()))
see("order", [row["id"] for row in reopened()])
see("keys of a row", sorted(next(iter(reopened()))))
see("first version", cases(reopened(version=first_version)))
see("version moved", int(reopened().version) > int(first_version))
see("as output", cases(reopened(use_output=True)))
see("by id", sorted(cases(braintrust.init_dataset(dataset_id=dataset.id))))
see("by project id", sorted(cases(braintrust.init_dataset(project_id=dataset.project.id, name="questions"))))
see("limited", len(list(reopened(_internal_btql={"limit": 2}))))
only_q0 = {"op": "eq", "left": {"op": "ident", "name": ["id"]}, "right": {"op": "literal", "value": "q0"}}
see("filtered", cases(reopened(_internal_btql={"filter": only_q0})))
see("rows in small pages", len(list(reopened().fetch(batch_size=2))))

unnamed = braintrust.init_dataset("shop")
see("unnamed", [unnamed.name, unnamed.version, list(unnamed)])

outcome("bad version", lambda: reopened(version="soon").version)
outcome("bad metadata", lambda: dataset.insert(input=1, metadata={1: 2}))
outcome("repeated tags", lambda: dataset.insert(input=1, tags=["a", "a"]))
outcome("expected and output", lambda: dataset.insert(input=1, expected=1, output=2))
outcome("unknown attribute", lambda: dataset.colour)

list(dataset)
dataset.delete("q0")
dataset.flush()
see("reads a row that it deleted", "q0" in cases(dataset))
