"""What every integration shares: the span of a call, its stream, inline media and errors."""
