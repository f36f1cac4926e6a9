"""Binned data, its planner and its error."""
