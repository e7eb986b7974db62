"""Reaching a higher layer on first use, for the methods that a notebook calls."""

from importlib import import_module
from types import ModuleType


class LazyPackage:
    """Stands for a package, and imports each of its modules when it is first asked for."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, module: str) -> ModuleType:
        if module.startswith("_"):
            raise AttributeError(module)
        return import_module(f"{self._name}.{module}")
