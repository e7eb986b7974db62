"""Matmuls on the cube cores."""
