import numpy
import pandas

from braintrust import Eval


def test_a_dataframe_is_data_and_its_gaps_are_none():
    rows = [{"input": 1, "expected": "a", "tags": numpy.array(["t"]), "trial_count": 2}, {"input": 2}]
    results = Eval("p", pandas.DataFrame(rows), str, [], no_send_logs=True).results
    found = [(each.input, each.expected, each.tags, each.error) for each in results]
    assert found == [(1, "a", ["t"], None), (1, "a", ["t"], None), (2, None, None, None)]
