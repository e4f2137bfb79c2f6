"""Import paths of the official SDK. They re-export from `braintrust.integrations`."""
