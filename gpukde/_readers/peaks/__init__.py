"""The highest point of the density."""
