import logging

from observing import outcome

import braintrust

logger = braintrust.init_logger("shop", async_flush=False)
logger.emit_log("Sold {count} of {item}", "info", {"till": 1}, count=2, item="tea")
logger.emit_log({"not": "text"}, "debug")
logger.warn("No {field} given", other=1)
for level in ("trace", "debug", "info", "error", "fatal"):
    getattr(logger, level)(f"A {level} message")
outcome("unknown level", lambda: logger.emit_log("Loud", "shout") and None)
with logger.start_span("request"):
    logger.info("In a span")

standard = logging.getLogger("till")
standard.setLevel(1)
standard.addHandler(braintrust.BraintrustLogHandler(logger))
standard.warning("Low on %s: %d", "tea", 3, extra={"shelf": 4})
standard.info("Hello %(name)s", {"name": "Ann"})
standard.critical("Closed")
standard.log(5, "Very fine")
try:
    raise KeyError("boom")
except KeyError:
    standard.exception("It failed")
braintrust.init_logger("other").info("In another logger")
braintrust.flush()
