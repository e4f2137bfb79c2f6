"""PyTorch is too large for the `matrix` extra, so this runs only where it is installed."""

import pytest

import braintrust
from value_paths import inserted

torch = pytest.importorskip("torch")


@pytest.mark.filterwarnings("error")
def test_tensors_keep_their_numbers(braintrust_local):
    weights = torch.ones(2000, requires_grad=True)
    tensors = [weights, torch.nn.Parameter(torch.ones(1)), torch.eye(2).to_sparse(), torch.ones(1).bfloat16()]
    assert inserted(tensors) == [[1] * 2000, [1], [[1, 0], [0, 1]], [1]]
    experiment = braintrust.init("p")
    experiment.log(input=weights.shape, scores={"s": weights.mean()}, metrics={"loss": weights.sum()})
    (row,) = experiment
    assert (row["input"], row["scores"], row["metrics"]["loss"]) == ([2000], {"s": 1}, 2000)
