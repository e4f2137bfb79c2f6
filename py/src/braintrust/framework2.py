"""The official SDK's import path for publishing."""

from . import (
    CodeFunction as CodeFunction,
    CodeParameters as CodeParameters,
    CodePrompt as CodePrompt,
    projects as projects,
)
from .evals.lazy_load import global_ as global_
from .functions.projects import Project as Project
