"""Evals: declaring them, what they return, and reporting on them."""

from .evals.cases import BaseExperiment, EvalCase
from .evals.definition import Evaluator, ReporterDef, default_error_score_handler
from .evals.entry import Eval, EvalAsync
from .evals.hooks import EvalHooks
from .evals.lazy_load import set_lazy_load as _set_lazy_load
from .evals.reporters import Reporter
from .evals.results import EvalResult, EvalResultWithSummary
from .evals.trace import SpanData, Trace

__all__ = [
    "BaseExperiment",
    "Eval",
    "EvalAsync",
    "EvalCase",
    "EvalHooks",
    "EvalResult",
    "EvalResultWithSummary",
    "Evaluator",
    "Reporter",
    "ReporterDef",
    "SpanData",
    "Trace",
    "_set_lazy_load",
    "default_error_score_handler",
]
