"""Values, masking, merging and validation. Nothing here does I/O."""
