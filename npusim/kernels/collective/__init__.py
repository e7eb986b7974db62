"""Kernels that move data between chips."""
