"""What `braintrust eval` does: finding evals, running them and judging the outcome."""
