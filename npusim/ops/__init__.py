"""Ops: each checks its arguments, tiles its work and gives kernels. One family a file."""
