"""Choosing extents, lattices and methods."""
