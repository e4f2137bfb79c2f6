"""One adapter for each HTTP library. An adapter only sends, classifies failures and replays a body."""
