"""Telling whether a kernel's objects hold what they held before."""

from enum import Enum
from types import ModuleType
from typing import Any

from npusim.base.dtypes import DType
from npusim.frontends.pypto_pro.tracing.indices import Index

_PLAIN = {int, bool, str, type(None), DType}


class _Itself:
    """Equal only for one and the same object."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def fingerprint(value: Any, seen: dict[int, int] | None = None) -> Any:
    """All that can be reached from `value`, frozen."""
    kind, seen = type(value), {} if seen is None else seen
    if kind in _PLAIN:
        return (kind, value) if kind is bool else value
    if isinstance(value, Enum):
        return kind, value
    if isinstance(value, int | float):
        return kind, repr(value), getattr(value, "dtype", None)
    if isinstance(value, tuple | list):
        return kind, *[x if type(x) is int else fingerprint(x, seen) for x in value]
    if isinstance(value, dict):
        return tuple([(key, fingerprint(item, seen)) for key, item in value.items()])
    if kind is Index or callable(value) or isinstance(value, ModuleType):
        return _Itself(value)
    if id(value) in seen:
        return "again", seen[id(value)]
    seen[id(value)] = len(seen)
    slots = getattr(kind, "__slots__", None)
    fields = (
        {name: getattr(value, name) for name in slots}
        if slots
        else getattr(value, "__dict__", None)
    )
    return _Itself(value) if fields is None else (kind, fingerprint(fields, seen))
