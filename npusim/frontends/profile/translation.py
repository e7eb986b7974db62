"""From a row's kernel type to the programs of `ops`. A file under `kernels/` adds to the table."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from npusim.base.tensor import Tensor
from npusim.frontends.profile.profile_row import Row
from npusim.kernels.builder import Plan
from npusim.ops.registry import find_op


@dataclass(frozen=True)
class Placed:
    """A row with an address for each operand. Tensors have the recorded shapes, and no data."""

    row: Row
    plan: Plan
    inputs: list[Tensor | None]
    outputs: list[Tensor | None]

    def input(self, index: int) -> Tensor:
        return _present(self.inputs, index, "input")

    def output(self, index: int = 0) -> Tensor:
        return _present(self.outputs, index, "output")

    def optional(self, index: int) -> Tensor | None:
        """An input that may be left out; some are then recorded as having no dimensions."""
        tensor = self.inputs[index] if index < len(self.inputs) else None
        return tensor if tensor and tensor.shape else None

    def op(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Plan a registry op. An output that it allocates takes a recorded one of its size."""
        return find_op(name).planner(self.plan, *args, **kwargs)


def _present(tensors: list[Tensor | None], index: int, side: str) -> Tensor:
    tensor = tensors[index] if index < len(tensors) else None
    if tensor is None:
        raise ValueError(f"{side} {index} is not recorded")
    return tensor


# Adds the row's kernels to its plan, and notes what it had to assume. If the shapes make no sense
# to it, it raises InputError, ValueError or LookupError, and the row is timed as generic.
Translation = Callable[[Placed], object]
_TRANSLATIONS: dict[str, Translation] = {}


def translates(*kernel_types: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        _TRANSLATIONS.update(dict.fromkeys(kernel_types, translation))
        return translation

    return register


@cache
def translations() -> dict[str, Translation]:
    package = importlib.import_module("npusim.frontends.profile.kernels")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return _TRANSLATIONS
