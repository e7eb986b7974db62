"""Importing on first use: a folder of declarations, or a higher layer that a notebook calls."""

import pkgutil
from importlib import import_module
from types import ModuleType


def import_all(package: str) -> None:
    """Import every module under a package, so that each registers what it declares."""
    for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        import_module(module.name)


class LazyPackage:
    """Stands for a package, and imports each of its modules when it is first asked for."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, module: str) -> ModuleType:
        if module.startswith("_"):
            raise AttributeError(module)
        return import_module(f"{self._name}.{module}")
