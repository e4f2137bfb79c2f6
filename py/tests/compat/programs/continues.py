import json
import sys

import braintrust

braintrust.init_logger("elsewhere")
for name, exported in json.loads(sys.argv[2]).items():
    braintrust.start_span("by export", parent=exported["span"], id=f"{name} by export").end()
    braintrust.start_span("by container", parent=exported["container"], id=f"{name} by container").end()
    if exported["headers"]:
        parent = braintrust.extract_trace_context(exported["headers"])
        braintrust.start_span("by headers", parent=parent, id=f"{name} by headers").end()
    braintrust.update_span(exported["span"], output="updated")
braintrust.flush()
