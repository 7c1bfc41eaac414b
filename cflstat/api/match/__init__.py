"""`match` and its result."""
