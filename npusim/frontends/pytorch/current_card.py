"""Making a card current. PyTorch's C++ takes `npu` for `npu:0`, so the index is filled in first."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import MethodType
from typing import Any

import torch
from torch.jit._builtins import _register_builtin
from torch.utils._device import DeviceContext, _device_constructors

from npusim.device import Device, current_device
from npusim.device.device import choose_device
from npusim.frontends.pytorch.tensor_storage import card_at, place_of
from npusim.frontends.pytorch.wrapping import Equal, wrap

Which = torch.device | str | int | None
_UNNUMBERED = ("npu", torch.device("npu"))


def card(device: Which = None) -> Device:
    """The card that an argument of `torch.npu` names."""
    if device is None:
        return current_device()
    place = torch.device("npu", device) if isinstance(device, int) else torch.device(device)
    if place.type != "npu":
        raise ValueError(f"Expected a npu device, but got: {device}")
    return card_at(place)


def set_device(device: Which) -> None:
    """A negative index changes nothing."""
    if isinstance(device, int) and device < 0:
        return
    if (chosen := card(device)).index:
        _fill_in_indices()
    choose_device(chosen)


@contextmanager
def on_device(device: Which) -> Iterator[None]:
    outer = current_device().index
    set_device(device)
    try:
        yield
    finally:
        set_device(outer)


def numbered(value: Any) -> Any:
    is_bare = isinstance(value, str | torch.device) and value in _UNNUMBERED
    return place_of(current_device()) if is_bare else value


class _Numbering(Equal):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = numbered(kwargs["device"])
        return self._function(*map(numbered, args), **kwargs)

    def __get__(self, tensor: object, owner: object = None) -> Any:
        return self if tensor is None else MethodType(self, tensor)


@cache
def _fill_in_indices() -> None:
    torch.Tensor.to = _Numbering(torch.Tensor.to)  # type: ignore[method-assign]
    for name in ("tensor", "as_tensor", "asarray"):
        setattr(torch, name, function := _Numbering(getattr(torch, name)))
        _register_builtin(function, f"aten::{name}")
    wrap(DeviceContext, "__torch_function__", _by_default)


def _by_default(
    original: Any, mode: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    if function in _device_constructors() and (kwargs or {}).get("device") is None:
        kwargs = {**(kwargs or {}), "device": numbered(mode.device)}
    return original(mode, function, types, args, kwargs)
