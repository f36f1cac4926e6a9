"""Step 1: check what the caller passed, and hold it without a copy."""
