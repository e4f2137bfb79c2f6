"""The official SDK's import path for the trace that a scorer is given."""

from .framework import SpanData as SpanData, Trace as Trace
