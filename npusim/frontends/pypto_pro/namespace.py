"""The table of the language's names. Every file under `language/` adds its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from npusim.base.errors import suggest
from npusim.frontends.pypto_pro.parser_errors import UnsupportedError

_T = TypeVar("_T")

# By dotted name below `pl`, such as "load" or "system.bar_all".
NAMES: dict[str, Any] = {}
_POSTPONED = {"simt": "SIMT", "matmul_mx": "MX matmul", "matmul_mx_acc": "MX matmul"}


# Annotations name these as a file is imported, so they are refused only when a kernel uses them.
_POSTPONED_DTYPES = "DT_FP8E8M0 DT_FP4 DT_FP4E2M1 DT_FP4E1M2 DT_HF4 DT_INT4 DT_UINT4"


@dataclass(frozen=True)
class _PostponedType:
    name: str


def refuse_postponed(dtype: object) -> None:
    if isinstance(dtype, _PostponedType):
        raise UnsupportedError(
            f"pl.{dtype.name}: npusim does not support MX matmul or 4-bit tensors yet"
        )


def export(*names: str) -> Callable[[_T], _T]:
    """Offer a function or a class as `pl.NAME`; by default under its own name."""

    def register(value: _T) -> _T:
        NAMES.update(dict.fromkeys(names or [getattr(value, "__name__", "")], value))
        return value

    return register


def look_up(name: str) -> Any:
    if name in NAMES:
        return NAMES[name]
    if name in _POSTPONED_DTYPES.split():
        return _PostponedType(name)
    if name.rpartition(".")[2].startswith("__"):
        raise AttributeError(name)
    if any(known.startswith(f"{name}.") for known in NAMES):
        return NAMES.setdefault(name, _Namespace(name))
    if feature := _POSTPONED.get(name.partition(".")[0]):
        raise UnsupportedError(f"pl.{name}: npusim does not support {feature} yet")
    raise UnsupportedError(f"npusim does not support pl.{name}. {suggest(name, NAMES)}")


class _Namespace:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> Any:
        return look_up(f"{self._prefix}.{name}")
