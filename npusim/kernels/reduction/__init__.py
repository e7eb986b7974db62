"""Kernels that work along an axis: sums, extremes, softmax, norms and per-row quantisation."""
