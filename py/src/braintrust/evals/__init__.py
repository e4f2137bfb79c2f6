"""The eval runner and its reporters. `braintrust.framework` lists the public names."""
