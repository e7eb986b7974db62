"""The table of the language's names. Every file under `language/` adds its own."""

import dis
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeVar

from npusim.base.errors import suggest
from npusim.frontends.pypto_pro.parser_errors import UnsupportedError

_T = TypeVar("_T")

# By dotted name below `pl`, such as "load" or "system.bar_all".
NAMES: dict[str, Any] = {}


@dataclass(frozen=True)
class Unknown:
    """A spelling that npusim lacks, such as a later manual's.

    Decorators and annotations name it as a file is imported, so only a launch refuses it.
    """

    spelling: str

    def __call__(self, *args: object, **kwargs: object) -> "Unknown":
        # As a decorator it has taken a kernel's place, and a call with a tensor is the launch.
        if any(hasattr(type(value), "shape") for value in (*args, *kwargs.values())):
            raise self.error()
        return self

    def __getitem__(self, item: object) -> "Unknown":
        return self

    def __getattr__(self, name: str) -> "Unknown":
        if name.startswith("_"):
            raise AttributeError(name)
        return Unknown(f"{self.spelling}.{name}")

    # Without this, Python would iterate by subscripting for ever.
    __iter__ = None

    def error(self) -> UnsupportedError:
        hint = "" if "(" in self.spelling else f" {suggest(self.spelling, NAMES)}"
        return UnsupportedError(f"npusim does not support pl.{self.spelling}.{hint}")


def unknown_options(name: str, options: dict[str, Any]) -> Unknown:
    return Unknown(f"{name}({', '.join(f'{key}={value!r}' for key, value in options.items())})")


def refuse_unknown(*values: object) -> None:
    for value in values:
        if type(value) is Unknown:
            raise value.error()


def export(*names: str) -> Callable[[_T], _T]:
    """Offer a function or a class as `pl.NAME`; by default under its own name."""

    def register(value: _T) -> _T:
        NAMES.update(dict.fromkeys(names or [getattr(value, "__name__", "")], value))
        return value

    return register


def look_up(name: str, asker: FrameType) -> Any:
    if name in NAMES:
        return NAMES[name]
    if name.rpartition(".")[2].startswith("__"):
        raise AttributeError(name)
    if any(known.startswith(f"{name}.") for known in NAMES):
        return NAMES.setdefault(name, _Namespace(name))
    # `hasattr` and `getattr` get the truth, so that a script can test for a feature.
    if dis.opname[asker.f_code.co_code[asker.f_lasti]].startswith(("LOAD_", "IMPORT_FROM")):
        return Unknown(name)
    raise Unknown(name).error()


class _Namespace:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> Any:
        return look_up(f"{self._prefix}.{name}", sys._getframe(1))
