"""Kernels whose addresses come from a tensor of indices."""
