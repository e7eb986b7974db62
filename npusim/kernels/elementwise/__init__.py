"""Kernels in which each output element depends on a few inputs at the same place."""
