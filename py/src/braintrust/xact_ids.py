"""Transaction ids, and the short form that the web app shows."""

from ._rows.xact_ids import load_pretty_xact, prettify_xact

__all__ = ["load_pretty_xact", "prettify_xact"]
