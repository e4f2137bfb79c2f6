"""What is current: accounts, their logins, and the registration of the objects that rows go to."""
