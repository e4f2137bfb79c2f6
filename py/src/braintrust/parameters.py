"""The official SDK's import path for loaded eval parameters."""

from . import RemoteEvalParameters as RemoteEvalParameters
