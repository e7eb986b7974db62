"""Ops that work along an axis: reductions, softmax and norms."""
