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
_KEPT = "<place>"
# The outermost module, the path of the innermost, and the nearness and the text of the line.
_Place = tuple[torch.nn.Module | None, str, int, str]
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


def where() -> tuple[str, str]:
    """The module and the source line."""
    _, module, _, source = _place(sys._getframe(1))
    return module, source


def _place(frame: FrameType | None) -> _Place:
    best, source = 0, ""
    while frame is not None and (code := frame.f_code) is not _MODULE_CALL:
        if best < 2 and (nearness := _nearness(code.co_filename)) > best:
            best, source = nearness, f"{code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    if frame is None:
        return None, "", best, source
    # Speed trick: a module's callers stand still while it runs, so its frame keeps their place.
    names = frame.f_locals
    if (place := names.get(_KEPT)) is None:
        root, caller, *line = _place(frame.f_back)
        root = names["self"] if root is None else root
        place = names[_KEPT] = root, _path(root, names["self"]) or caller, *line
    return place if place[2] > best else (place[0], place[1], best, source)


def call(device: Device, op: str, /, *args: Any, **kwargs: Any) -> Any:
    """`Device.call`, labelled with the module and the source line."""
    module, source = where()
    return device.call(op, *args, module=module, source=source, **kwargs)
