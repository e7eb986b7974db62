"""Kernels that order the elements of a row."""
