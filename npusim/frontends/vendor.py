"""Making the vendor's module names importable, without installing anything under them."""

import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from npusim.base.files import PathLike
from npusim.device.device import Device, set_default_device
from npusim.frontends import cards, stand_in_reads
from npusim.frontends.lacking import lack_message
from npusim.product import Overrides, Product
from npusim.product.names import DEFAULT_PRODUCT

# Our module for each of the vendor's. Its submodules stand for the vendor's submodules.
_HOMES = {
    "torch_atb": "npusim.frontends.atb",
    "torch_npu": "npusim.frontends.pytorch.torch_npu",
    "torchair": "npusim.frontends.pytorch.torchair",
    "pypto_pro": "npusim.frontends.pypto_pro",
}
_VENDOR_NAMES = {home: name for name, home in _HOMES.items()}
_VENDOR_NAMES |= dict.fromkeys(("torch.npu", "npusim.frontends.pytorch.npu"), "torch.npu")
_TRANSFORMERS = "transformers.modeling_utils"
# The packages that load as they are, and are then adapted.
_ADAPTED = ("torch", _TRANSFORMERS, "triton")
_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


def install(
    product: PathLike | Product = DEFAULT_PRODUCT,
    *,
    overrides: Overrides = (),
    timing_only: bool = False,
    strict: bool = False,
    devices: int = 1,
) -> Device:
    """Make a new device current, and let code written for the vendor's Python modules run on it.

    PyTorch gains its `npu` device now if it is imported, and otherwise as soon as it is. If a
    script reads what a timing-only run does not compute, it gets stand-ins, unless `strict`.
    With several `devices` it gives the first, and `npusim.cards()` gives all.
    """
    cards.check_count("devices", devices)
    device = Device(product, overrides=overrides, timing_only=timing_only)
    others = [cards.beside(device, index) for index in range(1, devices)]
    set_default_device(device, *others)
    for card in (device, *others) if timing_only and not strict else ():
        stand_in_reads.allow(card)
    if not is_installed():
        sys.meta_path.insert(0, _Finder())
    for name in _ADAPTED:
        if module := sys.modules.get(name):
            _adapt(module)
    return device


def is_installed() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def child_environment(product: str, **options: Any) -> dict[str, str]:
    """The variables that make each Python child process call `install` with these arguments."""
    options["product"] = os.path.abspath(product) if os.path.isfile(product) else product
    setup = {"modules": ["torch", "triton", "pypto", *_HOMES], "options": options}
    folders = str(Path(__file__).with_name("child_site")), os.environ.get("PYTHONPATH")
    return {"NPUSIM_CHILD": json.dumps(setup), "PYTHONPATH": os.pathsep.join(filter(None, folders))}


def _adapt(module: ModuleType) -> None:
    if module.__name__ == "triton":
        importlib.import_module("npusim.frontends.triton").activate()
        return
    importlib.import_module("npusim.frontends.pytorch").activate()
    if module.__name__ == _TRANSFORMERS:
        importlib.import_module("npusim.frontends.pytorch.host_weights").adapt_transformers(module)


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in _ADAPTED:
            spec = self._find_adapted(name, path)
            if spec is None and name == "triton":
                return _missing(name, "run: pip install 'npusim[triton]'")
            return spec
        top, dot, rest = name.partition(".")
        if top in ("pypto", "pypto_pro") and (spec := _listed_spec(name)):
            return spec
        if top not in _HOMES:
            # `from torch_npu import x` looks for a submodule of ours, if there is no such name.
            parent, _, last = name.rpartition(".")
            if parent in _VENDOR_NAMES and not PathFinder.find_spec(name, path):
                return _missing(f"{_VENDOR_NAMES[parent]}.{last}")
            return None
        home = _HOMES[top] + dot + rest
        if rest and home not in sys.modules and not importlib.util.find_spec(home):
            return _missing(name)
        return ModuleSpec(name, _Alias(home))

    def _find_adapted(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path):
                # A folder that merely has the name is a namespace package, with no loader yet.
                spec.loader = spec.loader and _Adapting(spec.loader)
                return spec
        return None


def _missing(name: str, remedy: str = "") -> ModuleSpec | None:
    """An import gets an error that names npusim, and `importlib.util.find_spec` gets None."""
    if sys._getframe(3).f_code.co_name == "find_spec":
        return None
    message = f"No module named '{name}': {remedy or lack_message(name)}"
    raise ModuleNotFoundError(message, name=name)


def _listed_spec(name: str) -> ModuleSpec | None:
    """A small module of the tile language that is only a list of names, or a package around one."""
    from npusim.frontends.pypto_pro.vendor_names import MODULES

    is_listed = any(f"{listed}.".startswith(f"{name}.") for listed in MODULES)
    if not is_listed or name in ("pypto_pro", "pypto_pro.language"):
        return None
    return ModuleSpec(name, _Listed(MODULES.get(name, {})), is_package=True)


class _Listed(Loader):
    def __init__(self, names: dict[str, Any]) -> None:
        self._names = names

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._names)


class _Alias(Loader):
    """Gives our module itself, so that its classes are the same under both names."""

    def __init__(self, home: str) -> None:
        self._home = home

    def exec_module(self, module: ModuleType) -> None:
        if self._home.startswith("npusim.frontends.pytorch."):
            # First, or activation would meet our own package half imported.
            importlib.import_module("torch")
        sys.modules[module.__name__] = importlib.import_module(self._home)


class _Adapting(Loader):
    """Loads PyTorch, or a library on top of it, with its own loader, then adapts it."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        # PyTorch would load a real torch_npu that is installed, and there is one slot for both.
        chosen = _AUTOLOAD in os.environ
        os.environ.setdefault(_AUTOLOAD, "0")
        try:
            self._loader.exec_module(module)
        finally:
            if not chosen:
                del os.environ[_AUTOLOAD]
        _adapt(module)
