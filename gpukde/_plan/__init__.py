"""Step 2: choose bandwidths, extents, lattices and methods."""
