"""Compute, through the primitives of a back end."""
