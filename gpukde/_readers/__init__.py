"""Grids, points, distributions and peaks. Each reads a lattice, or sums exactly."""
