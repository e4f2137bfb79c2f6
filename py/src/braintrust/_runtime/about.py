"""What this package calls itself."""

#: Sent in the user agent and in each span's origin, so that the service can tell this SDK from the official one.
NAME = "braintrust-resilient"
VERSION = "0.2.0"

#: What installers see: the name of the official SDK, and the version of it that this one matches, with our label.
#: One then replaces the other cleanly, and packages that depend on `braintrust` accept this one.
DISTRIBUTION = "braintrust"
DISTRIBUTION_VERSION = "0.58.0+resilient.2"
