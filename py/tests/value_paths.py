"""The three ways in which a value is stored. Each function gives what the service then holds."""

import braintrust


def logged(backend, value):
    row_id = braintrust.init_logger("p").log(input=[value])
    return _row(backend, row_id)["input"][0]


def captured(backend, value):
    braintrust.init_logger("p")
    spans = []

    @braintrust.traced
    def echo(value):
        spans.append(braintrust.current_span())
        return [value]

    echo(value)
    row = _row(backend, spans[0].id)
    assert row["output"] == [row["input"]["value"]]
    return row["input"]["value"]


def inserted(value):
    dataset = braintrust.init_dataset("p", "d")
    dataset.insert(id="row", input=value)
    return next(iter(dataset))["input"]


def _row(backend, row_id):
    braintrust.flush()
    return next(row for row in backend.rows() if row["id"] == row_id)
