"""From a row to the spec of its kernel.

A row's operands and attributes go to its kernel as they are, unless a function under `readers/`
is marked `@reads` for that kernel. Either refuses shapes that make no sense with `require`, and
the row is then timed as generic.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import NoneType
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from npusim.base.errors import InputError
from npusim.base.lazy import import_all
from npusim.base.tensor import Tensor
from npusim.frontends.profile.profile_row import Row
from npusim.kernels.spec import Kernel, all_kernels, find_kernel
from npusim.ops.call_plan import Plan


class UnknownLengthsError(Exception):
    """The row's time depends on the lengths of its sequences, and nothing gives them."""


@dataclass(frozen=True)
class Placed:
    """A row with an address for each operand. Tensors have the recorded shapes, and no data."""

    row: Row
    plan: Plan
    inputs: list[Tensor | None]
    outputs: list[Tensor | None]

    @property
    def kernel(self) -> str:
        return find_kernel(self.row.type).name

    def input(self, index: int, least_rank: int = 0) -> Tensor:
        return _present(self.inputs, index, "input", least_rank)

    def output(self, index: int = 0, least_rank: int = 0) -> Tensor:
        return _present(self.outputs, index, "output", least_rank)

    def optional(self, index: int) -> Tensor | None:
        """An input that may be left out; some are then recorded as having no dimensions."""
        tensor = self.inputs[index] if index < len(self.inputs) else None
        return tensor if tensor and tensor.shape else None

    def context(self, most: int) -> int:
        """The tokens of each sequence, where the shapes leave room for at most `most`."""
        if self.row.context is None:
            raise UnknownLengthsError
        tokens = min(self.row.context, most)
        self.plan.note(f"Sequence lengths are not recorded: each is taken to be {tokens} tokens.")
        return tokens

    def attribute(self, kind: Any, *names: str) -> Any:
        """The first of these that the row gives, checked to be of `kind`; or None."""
        name = next((name for name in names if self.row.attrs.get(name) is not None), None)
        try:
            return name and _adapter(kind).validate_python(self.row.attrs[name])
        except ValidationError as error:
            raise InputError(f"attribute {name}: {error.errors()[0]['msg']}") from None

    def launch(self, inputs: Sequence[Tensor | None], *outputs: Tensor, **attributes: Any) -> None:
        """The row's kernel, on its recorded outputs unless others are given."""
        self.plan.launch(self.row.type, inputs, outputs or self.outputs, **attributes)


_adapter = cache(TypeAdapter)


def _present(tensors: list[Tensor | None], index: int, side: str, least_rank: int) -> Tensor:
    tensor = tensors[index] if index < len(tensors) else None
    if tensor is None or tensor.ndim < least_rank:
        raise InputError(
            f"{side} {index} {'has too few dimensions' if tensor else 'is not recorded'}"
        )
    return tensor


Reader = Callable[[Placed], object]
_READERS_PACKAGE = "npusim.frontends.profile.readers"
_READERS: dict[str, Reader] = {}
_NEEDING_LENGTHS: set[str] = set()


def reads(*kernels: str, lengths: bool = False) -> Callable[[Reader], Reader]:
    """`lengths` says that the reader may ask for `Placed.context`."""

    def register(reader: Reader) -> Reader:
        declared = [find_kernel(name) for name in kernels]
        _READERS.update({kernel.name: reader for kernel in declared})
        if lengths:
            _NEEDING_LENGTHS.update(name for name, k in all_kernels().items() if k in declared)
        return reader

    return register


@cache
def types_needing_lengths() -> set[str]:
    import_all(_READERS_PACKAGE)
    return _NEEDING_LENGTHS


@cache
def reader_of(kernel: Kernel) -> Reader:
    import_all(_READERS_PACKAGE)
    parameters = list(inspect.signature(kernel.build).parameters.values())[1:]
    return _READERS.get(kernel.name) or partial(_as_recorded, parameters)


def _as_recorded(parameters: list[inspect.Parameter], placed: Placed) -> None:
    """A number is recorded as an input of no dimensions, but travels with the launch."""
    inputs: list[Tensor | None] = []
    attributes = {}
    for index, parameter in enumerate(parameters):
        if parameter.kind is parameter.KEYWORD_ONLY:
            names = ("dim", "axis") if parameter.name == "dim" else (parameter.name,)
            if (value := placed.attribute(parameter.annotation, *names)) is not None:
                attributes[parameter.name] = value
        elif parameter.kind is parameter.VAR_POSITIONAL:
            rest = list(map(placed.optional, range(index, len(placed.inputs))))
            inputs += rest if inputs or any(rest) else placed.inputs[:1]
        elif parameter.kind is not parameter.VAR_KEYWORD:
            is_optional = NoneType in get_args(parameter.annotation)
            inputs.append(placed.optional(index) if is_optional else placed.input(index))
    # A kernel that works in place may be recorded without outputs.
    in_place = [] if any(placed.outputs) else [placed.input(0)]
    placed.launch(inputs, *in_place, **attributes)
