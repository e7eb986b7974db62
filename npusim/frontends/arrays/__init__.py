"""Any op as one call on NumPy arrays."""

from npusim.frontends.arrays.numpy_calls import call

__all__ = ["call"]
