"""The official SDK's import path for sandboxes."""

from . import (
    RegisteredSandboxFunction as RegisteredSandboxFunction,
    RegisterSandboxResult as RegisterSandboxResult,
    SandboxConfig as SandboxConfig,
    register_sandbox as register_sandbox,
)
