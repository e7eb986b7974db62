"""Measurements, the fit of a product to them, and the errors that remain."""
