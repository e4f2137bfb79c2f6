"""What the local backend answers to API requests, and the database behind it."""
