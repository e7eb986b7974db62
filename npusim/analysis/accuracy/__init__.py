"""The simulator against measurements: its errors, and fitting its constants to them."""
