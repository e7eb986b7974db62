"""Any op as one call on NumPy arrays."""

from npusim.frontends.arrays.calling import call

__all__ = ["call"]
