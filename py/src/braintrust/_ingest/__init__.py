"""Takes logged rows and sees that they arrive.

`writer` takes encoded rows. `backlog` cuts them into batches and keeps those in memory or in the `outbox`.
`lanes` puts batches in order for each destination, and `workers` runs what `rows` and `uploads` send.
"""
