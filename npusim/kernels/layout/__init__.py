"""Kernels that move data and compute nothing."""
