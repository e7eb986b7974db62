"""Pinned memory, which PyTorch would ask of an allocator written in C++.

It is ordinary memory with a label, as the simulated host link treats both kinds alike.
"""

import warnings
from functools import cache, partial
from typing import Any

import torch
from torch.jit._builtins import _register_builtin
from torch.utils._device import _device_constructors

from npusim.frontends.pytorch.wrapping import Equal, wrap

_FACTORIES = """
    arange empty empty_like empty_strided full full_like ones ones_like rand randint randn randperm
    tensor zeros zeros_like
"""


def install() -> None:
    # `with torch.device(...)` keeps the first set of functions that it sees.
    _device_constructors()
    for name in _FACTORIES.split():
        factory = _Factory(getattr(torch, name))
        setattr(torch, name, factory)
        _register_builtin(factory, f"aten::{name}")
    wrap(torch.Tensor, "pin_memory", _pinned)
    wrap(torch.Tensor, "is_pinned", _is_pinned)


@cache
def serve_cpp() -> object:
    """For C++ that pins memory itself. It is not the default, as it slows the CPU's tensors."""
    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    original = torch.library.get_kernel(torch.ops.aten.empty_strided.default, "CPU")

    def empty_strided(keys: Any, *args: Any, pin_memory: bool = False, **options: Any) -> Any:
        tensor = original.call_boxed(keys, *args, **options)
        return _labelled(tensor) if pin_memory else tensor

    with warnings.catch_warnings(action="ignore"):
        library.impl("empty_strided", empty_strided, "CPU", with_keyset=True)
        library.impl("is_pinned", partial(_is_pinned, None), "CPU")
    return library


class _Factory(Equal):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("pin_memory"):
            return _labelled(self._function(*args, **kwargs | {"pin_memory": False}))
        return self._function(*args, **kwargs)


def _labelled(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_cpu:
        raise RuntimeError(
            f"cannot pin a tensor on {tensor.device}: only CPU tensors can be pinned"
        )
    vars(tensor.untyped_storage())["_npusim_pinned"] = True
    return tensor


def _pinned(original: Any, tensor: torch.Tensor, device: Any = None) -> torch.Tensor:
    return tensor if tensor.is_pinned() else _labelled(tensor.clone() if tensor.is_cpu else tensor)


def _is_pinned(original: Any, tensor: torch.Tensor, device: Any = None) -> bool:
    return torch._C._has_storage(tensor) and hasattr(tensor.untyped_storage(), "_npusim_pinned")
