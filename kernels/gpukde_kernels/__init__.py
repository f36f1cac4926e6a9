"""The loops of gpukde that touch every point or cell. `interface.py` says what they do."""
