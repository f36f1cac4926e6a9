"""What the caller gets back."""
