"""One elementwise op: what it computes, and the kernel that computes it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, widened
from npusim.base.errors import InputError, suggest
from npusim.base.tensor import Scalar
from npusim.kernels.elementwise.formula import Formula
from npusim.ops import checks
from npusim.ops.pointwise.rules import Rule
from npusim.ops.promotion import converted, working_dtype

# Operands of these names are bool, and take no part in promotion.
MASKS = ("condition", "mask")
CHAIN_NOTE = "The vendor's instructions for this kernel are not published; a likely chain is timed."
_WITH_SCALAR = {
    **{"add": "adds", "sub": "adds", "mul": "muls"},
    **{"max": "maxs", "min": "maxs", "compare": "compares"},
}


@dataclass(frozen=True, eq=False)
class Entry:
    """`table.define` describes the fields."""

    names: tuple[str, ...]
    kernel: str
    aten: tuple[str, ...]
    function: Callable[..., Any]
    instructions: str
    rule: Rule
    when: tuple[str, str] | None
    foreach: bool
    single: bool

    @cached_property
    def operands(self) -> tuple[str, ...]:
        parameters = inspect.signature(self.function).parameters.values()
        return tuple(p.name for p in parameters if p.kind is not p.KEYWORD_ONLY)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The keyword-only parameters, each with its default or `Parameter.empty`."""
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}

    def formula(self, arguments: Mapping[str, Any], tiled: Sequence[str], dtype: DType) -> Formula:
        """The function of the operands named in `tiled`, with all the other arguments fixed."""
        fixed = {
            name: self._operand(name, arguments[name], dtype)
            for name in self.operands
            if name not in tiled
        }
        for name, default in self.settings.items():
            fixed[name] = _setting(name, arguments.get(name, default), default, dtype)
        function = self.function

        def compute(*tiles: Array) -> Any:
            return function(**dict(zip(tiled, tiles, strict=True)), **fixed)

        with_scalar = len(tiled) == 1 < len(self.operands)
        return timed_formula(self.kernel, compute, self.instructions, with_scalar)

    def _operand(self, name: str, value: Any, dtype: DType) -> Array:
        scalar = scalar_of(name, value)
        if name in MASKS:
            return converted(scalar, dt.BOOL)
        # A comparison rounds the number as the tensor was rounded; arithmetic keeps its digits.
        held_as = dtype if self.rule.gives_bool else working_dtype(dtype)
        return widened(converted(scalar, held_as))


def timed_formula(
    kernel: str, function: Callable[..., Any], instructions: str, with_scalar: bool
) -> Formula:
    words = instructions.split()
    if with_scalar and words:
        words[0] = _WITH_SCALAR.get(words[0], words[0])
    # One or two instructions round as little in float16; longer chains need float32 and room.
    is_short = len(words) <= 2 and "*" not in instructions
    return Formula(kernel, function, " ".join(words), is_short, 0 if is_short else 2)


def scalar_of(name: str, value: Any) -> Scalar:
    try:
        return Scalar.of(value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _setting(name: str, value: Any, default: Any, dtype: DType) -> Array:
    scalar = scalar_of(name, value)
    if isinstance(default, bool):
        return converted(scalar, dt.BOOL)
    checks.require_cast(name, scalar.dtype, "the dtype of the operands", dtype)
    return converted(scalar, working_dtype(dtype))


def chosen(variants: Sequence[Entry], arguments: Mapping[str, Any]) -> Entry:
    """The variant of an op that the arguments ask for; the first, if they do not say."""
    first = variants[0]
    if first.when is None or first.when[0] not in arguments:
        return first
    option, value = first.when[0], arguments[first.when[0]]
    choices = {entry.when[1]: entry for entry in variants if entry.when}
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} cannot be {value!r}. {suggest(value, choices)}")
    return choices[value]
