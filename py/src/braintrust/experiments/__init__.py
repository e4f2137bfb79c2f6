"""Experiments: runs over cases, whose scores are compared with a baseline."""

from .experiment import Experiment, ReadonlyExperiment
from .git import GitMetadataSettings, RepoInfo
from .opening import current_experiment, init, init_experiment, log, summarize

__all__ = [
    "Experiment",
    "GitMetadataSettings",
    "ReadonlyExperiment",
    "RepoInfo",
    "current_experiment",
    "init",
    "init_experiment",
    "log",
    "summarize",
]
