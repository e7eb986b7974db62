"""Which `nn.Module` and which line of the user's code a call comes from, read off the stack."""

import os
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

import torch

from npusim.device import Device

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_TORCH, _NPUSIM = Path(torch.__file__).parent, Path(__file__).parents[2]
_PLUMBING = (f"{_TORCH}{os.sep}", f"{_NPUSIM}{os.sep}")
_LIBRARIES = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_paths: WeakKeyDictionary[torch.nn.Module, dict[int, str]] = WeakKeyDictionary()


@cache
def _nearness(filename: str) -> int:
    """2 for the user's own file, 1 for a library's, and 0 for PyTorch's and ours."""
    if filename.startswith((*_PLUMBING, "<frozen")):
        return 0
    return 1 if filename.startswith(_LIBRARIES) else 2


def _path(root: torch.nn.Module, module: torch.nn.Module) -> str:
    """Empty for one that is no part of `root`, such as a function wrapped as a module."""
    paths = _paths.get(root)
    if paths is None or id(module) not in paths:
        found = {id(m): path for path, m in root.named_modules(prefix=type(root).__name__)}
        found.setdefault(id(module), "")
        paths = _paths[root] = (paths or {}) | found
    return paths[id(module)]


def call(device: Device, op: str, /, *args: Any, **kwargs: Any) -> Any:
    """`Device.call`, labelled with the module and the source line."""
    frame: FrameType | None = sys._getframe(1)
    running = []
    best, source, module = 0, "", ""
    while frame is not None:
        code = frame.f_code
        if code is _MODULE_CALL:
            running.append(frame)
        elif best < 2 and (nearness := _nearness(code.co_filename)) > best:
            best, source = nearness, f"{code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    for inner in running:
        if module := _path(running[-1].f_locals["self"], inner.f_locals["self"]):
            break
    return device.call(op, *args, module=module, source=source, **kwargs)
