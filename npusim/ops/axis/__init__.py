"""Ops that work along an axis: reductions, softmax, norms and gates."""
