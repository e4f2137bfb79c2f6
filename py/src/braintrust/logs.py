"""The official SDK's import path for the bridge from `logging`."""

from . import BraintrustLogHandler as BraintrustLogHandler
