"""The official SDK's import path for invoking functions."""

from .chunks import BraintrustInvokeError as BraintrustInvokeError
from .invocation import init_function as init_function, invoke as invoke, invoke_async as invoke_async
from .stream import BraintrustStream as BraintrustStream
