"""Step 3: compute, through the primitives of a back end."""
