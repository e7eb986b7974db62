"""The vendor's `torch_atb` module, as far as its Elewise operation goes."""

from npusim.frontends.atb.operation import Operation
from npusim.frontends.atb.params import AclDataType, ElewiseParam

__all__ = ["AclDataType", "ElewiseParam", "Operation"]

globals().update(AclDataType.__members__)


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"module 'torch_atb' has no attribute '{name}'; npusim has its Elewise operation only"
    )
