"""Spans, loggers and attachments."""
