"""Nearest neighbours, with ties shared fairly."""
