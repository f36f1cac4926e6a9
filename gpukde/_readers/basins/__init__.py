"""Every peak of the density, and the points that climb to each."""
