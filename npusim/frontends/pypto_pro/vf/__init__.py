"""Vector functions: code on 256-byte registers, run as one instruction of the V pipe."""

from npusim.base.lazy import import_all

# Each file adds its ops to `machine.OPS` as it is imported.
import_all(__name__)
