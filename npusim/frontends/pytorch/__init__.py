"""An `npu` device for CPU PyTorch. Importing this package does not import torch."""

from functools import cache
from importlib.util import find_spec

from npusim.base.errors import InputError


@cache
def activate() -> None:
    """Give PyTorch its `npu` device. Calling it again does nothing."""
    if find_spec("torch") is None:
        raise InputError("PyTorch is not installed; run: pip install 'npusim[torch]'")
    from npusim.frontends.pytorch.backend import register

    register()
