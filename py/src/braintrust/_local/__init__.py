"""The local backend and its pages. Only `cli` and `testing` import it."""
