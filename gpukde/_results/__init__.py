"""What the calls return, and its pictures."""
