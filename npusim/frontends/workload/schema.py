"""A parsed workload. It names no product, so one serves any number of runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npusim.base.dtypes import Array
from npusim.base.errors import NpusimError
from npusim.base.tensor import Tensor
from npusim.kernels.spec import Tiling


@dataclass(frozen=True)
class Name:
    """An argument that stands for a tensor."""

    text: str


@dataclass(frozen=True, eq=False)
class Declaration:
    """An entry of `tensors`. `layout` is its view of a storage that starts at address zero."""

    layout: Tensor
    # A .npy file, the values themselves, or None for seeded random values.
    contents: Path | Array | None
    place: str


@dataclass(frozen=True)
class Step:
    """An entry of `ops`."""

    op: str
    # By the op's parameter names. Declared outputs are here as `out`.
    arguments: dict[str, Any]
    # One name for each tensor that the op writes; empty where the file gives none.
    outputs: tuple[str, ...]
    tiling: Tiling
    place: str


@dataclass(frozen=True)
class Workload:
    name: str
    tensors: dict[str, Declaration]
    steps: tuple[Step, ...]


def leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists, in order. A Tensor or a Scalar is one item."""
    if type(value) in (list, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` before the message of any error, which keeps its type and its status."""
    try:
        yield
    except NpusimError as error:
        error.args = (f"{place}: {error.args[0]}", *error.args[1:])
        raise
