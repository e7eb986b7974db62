"""Dtypes, units, errors, tensor descriptors, and files as people save them."""
