"""What instructions compute, in NumPy: one family a file."""
