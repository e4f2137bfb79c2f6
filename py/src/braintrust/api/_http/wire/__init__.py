"""One HTTP exchange on the wire: no retries and no redirects. Library exceptions are translated here."""
