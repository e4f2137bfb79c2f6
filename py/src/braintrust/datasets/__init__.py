"""Datasets, and the streaming reads that experiments share with them."""
