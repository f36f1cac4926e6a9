"""Rules that choose the bandwidth from the shape of the data."""
