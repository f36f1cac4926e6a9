"""Step 4: what the caller gets back."""
