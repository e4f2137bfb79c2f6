"""Takes logged rows and sees that they arrive. Other layers use `writer`: write, attach and flush.

A write is appended to the `journal`, whose `segments` are files in the `outbox`. One thread, the `loop`, reads the
journal into the `machine`, which decides what is sent when. A `sender` makes the request and reports the outcome.
"""
