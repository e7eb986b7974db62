"""Importing this sends what a script asks of `cuda` to `npu`."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext

from npusim.frontends.pytorch import npu
from npusim.frontends.pytorch.operands import mapped
from npusim.frontends.pytorch.wrapping import wrap


def _renamed(value: Any) -> Any:
    if isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda":
        return type(value)(str(value).replace("cuda", "npu"))
    return value


def _redirected(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*map(_renamed, args), **{key: _renamed(v) for key, v in kwargs.items()})


def _loaded(original: Any, file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    return original(file, mapped(_renamed, map_location), *args, **kwargs)


def _with_hccl(original: Any, backend: str | None = None, *args: Any, **kwargs: Any) -> Any:
    renamed = backend and backend.replace("nccl", "hccl").replace("cuda", "npu")
    return _redirected(original, renamed, *args, **kwargs)


class _Redirect(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _redirected(func, *args, **(kwargs or {}))


def _replace(theirs: Any, ours: Any) -> None:
    for name, value in vars(ours).items():
        if not name.startswith("_") and name in vars(theirs) and callable(value):
            setattr(theirs, name, value)
            if not isinstance(value, type):
                wrap(theirs, name, _redirected)


_replace(torch.cuda, npu)
for _part in ("amp", "memory", "random"):
    _replace(getattr(torch.cuda, _part), getattr(npu, _part))
torch.cuda.default_generators = npu.default_generators
for _name in ("cuda", "is_cuda"):
    setattr(torch.Tensor, _name, getattr(torch.Tensor, _name.replace("cuda", "npu")))
wrap(torch.Tensor, "cuda", _redirected)
wrap(torch.autocast, "__init__", _redirected)
wrap(DeviceContext, "__init__", _redirected)
wrap(torch.Generator, "__new__", _redirected)
wrap(torch, "load", _loaded)
if torch.distributed.is_available():
    wrap(torch.distributed, "init_process_group", _with_hccl)
_Redirect().__enter__()  # type: ignore[no-untyped-call]
