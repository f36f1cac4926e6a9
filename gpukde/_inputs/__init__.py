"""Check what the caller passed, and hold it without a copy."""
