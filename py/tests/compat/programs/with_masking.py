import braintrust


def mask(value):
    if isinstance(value, dict):
        if "explode" in value:
            raise KeyError("secret in the message")
        return {key: mask(item) for key, item in value.items()}
    return value.replace("secret", "***") if isinstance(value, str) else value


braintrust.set_masking_function(mask)
logger = braintrust.init_logger("shop")
logger.log("a secret", "b secret", "c secret", "d secret", ["e secret"], {"s": 1}, {"k": {"deep": "f secret"}})
logger.log(input="failing output", output={"explode": "secret"}, metadata={"explode": "secret"})
logger.log(input="failing scores", scores={"explode": 1})
with logger.start_span("merged", input="g secret") as span:
    span.log(output="h secret")
braintrust.init_dataset("shop", "cases").insert(input="i secret", expected="j secret", id="case")
braintrust.init("shop", "run").log(input="k secret", output="l secret", scores={"s": 1})
braintrust.flush()
braintrust.set_masking_function(None)
logger.start_span("cleared", input="an open secret").end()
braintrust.flush()
