"""Takes logged rows and sees that they arrive.

`writer` puts encoded rows in the `inbox`. The `keeper` makes batches of them, which `backlog` holds in memory or in
the `outbox`. `lanes` puts batches in order for each destination, and `workers` runs what `rows` and `uploads` send.
"""

# First, so that its hook is the last of ours before a fork. The others let threads run on.
from . import threads as threads
