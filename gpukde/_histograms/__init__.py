"""Counts and means in bins with exact edges."""
