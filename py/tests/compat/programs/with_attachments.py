import json
from pathlib import Path

from observing import outcome, see

import braintrust

Path("note.txt").write_bytes(b"from a file")
picture = braintrust.Attachment(data=bytes(range(256)), filename="a.png", content_type="image/png")
note = braintrust.Attachment(data="note.txt", filename="note.txt", content_type="text/plain")
table = braintrust.JSONAttachment({"é": [1, None]})
pretty = braintrust.JSONAttachment({"a": [1]}, filename="pretty.json", pretty=True)
external = braintrust.ExternalAttachment(url="s3://bucket/a.pdf", filename="a.pdf", content_type="application/pdf")
see("references", [item.reference for item in (picture, note, table, pretty, external)])
see("data", [note.data.decode(), json.loads(table.data), pretty.data.decode()])
see("JSON text", table.data.decode())
see("debug info", sorted(note.debug_info()))

braintrust.init_logger("shop").log(input="files", output={"deep": [picture, {"note": note}]}, metadata={"e": external})
dataset = braintrust.init_dataset("shop", "files")
dataset.insert(input={"table": table}, expected=pretty, id="case")
braintrust.flush()
see("uploads", [picture.upload(), external.upload()])

(row,) = braintrust.init_dataset("shop", "files")
stored = row["input"]["table"]
see("read back", [type(stored).__name__, stored.reference, json.loads(stored.data), stored.status()])
see("as a URL", str(row["expected"]))
see("metadata", sorted(stored.metadata()))
see("at the top of a field", type(row["expected"]).__name__)
see("by reference", braintrust.ReadonlyAttachment(picture.reference).data == bytes(range(256)))
braintrust.init("shop", "copy").log(input="copied", output=stored, scores={})
braintrust.flush()

missing = braintrust.Attachment(data="missing.txt", filename="missing.txt", content_type="text/plain")
outcome("missing file", lambda: missing.upload()["upload_status"])
