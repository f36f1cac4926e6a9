"""The highest point of the density, and its other peaks."""
