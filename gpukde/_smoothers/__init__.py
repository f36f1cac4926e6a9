"""Regression: local fits, and the smoothing spline."""
