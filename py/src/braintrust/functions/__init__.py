"""Functions that are stored in Braintrust: invoking them, and publishing them from code."""
