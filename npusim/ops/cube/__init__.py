"""Ops that run on the cube cores."""
