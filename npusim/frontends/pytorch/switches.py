"""The global switches of `torch.npu` that change which kernels a call launches."""

import warnings
from typing import NamedTuple

from npusim.base.errors import NpusimWarning


class Settings(NamedTuple):
    matmul_hf32: bool = False
    conv_hf32: bool = True
    internal_formats: bool = True


# Replaced whole, so that it can be part of a cache's key.
settings = Settings()


class _Switch:
    def __init__(self, field: str) -> None:
        self._field = field

    def __get__(self, group: object, owner: type) -> bool:
        return bool(getattr(settings, self._field))

    def __set__(self, group: object, value: bool) -> None:
        global settings
        if "hf32" in self._field and not isinstance(value, bool):
            raise TypeError(f"allow_hf32 must be a bool, but got {type(value).__name__}")
        settings = settings._replace(**{self._field: bool(value)})


class _Matmul:
    allow_hf32 = _Switch("matmul_hf32")


class _Conv:
    allow_hf32 = _Switch("conv_hf32")


class _Config:
    allow_internal_format = _Switch("internal_formats")


matmul, conv, config = _Matmul(), _Conv(), _Config()


def use_compatible_impl(is_enable: bool) -> None:
    if is_enable:
        message = "the route of use_compatible_impl is not modelled; the default one is timed"
        warnings.warn(message, NpusimWarning, stacklevel=2)
