"""How one call is built, sent and read."""
