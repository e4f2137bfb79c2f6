"""The official SDK's import path for the types of span."""

from . import SpanTypeAttribute as SpanTypeAttribute
