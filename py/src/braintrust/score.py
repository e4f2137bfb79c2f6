"""What scorers and classifiers return, and a base class for scorers."""

from .evals.score import Classification, Score, Scorer

__all__ = ["Classification", "Score", "Scorer"]
