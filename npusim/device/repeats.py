"""Planning a call once for all that differ from it only in where their tensors lie."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

from npusim.base.dtypes import DType
from npusim.base.tensor import Tensor, placing
from npusim.engine.memory import DeviceMemory
from npusim.ops.call_plan import Plan

_PLAIN = {int, str, type(None), DType}


class _Opaque(Exception):
    pass


def call_key(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Hashable, list[int]]:
    """What decides a plan, and the origins of the tensors. The key is None if it cannot be told."""
    tensors: list[Tensor] = []

    def frozen(value: Any) -> Any:
        kind = type(value)
        if kind is Tensor:
            tensors.append(value)
            return Tensor
        if kind in _PLAIN:
            return value
        if isinstance(value, list | tuple):
            return kind, *map(frozen, value)
        if kind in (bool, float, complex):
            # As text, 1.0 is not 1 or True, -0.0 is not 0.0, and a NaN equals itself.
            return kind, repr(value)
        raise _Opaque

    try:
        shape = *map(frozen, args), *kwargs, *map(frozen, kwargs.values())
    except _Opaque:
        return None, []
    return (shape, len(args), placing(tensors)), [tensor.origin for tensor in tensors]


def shifted(value: Any, moves: Mapping[int, int]) -> Any:
    """`value`, with each tensor in it moved as far as `moves` says for its origin."""
    kind = type(value)
    if kind is Tensor:
        address, dtype, shape, strides, space, origin, sub_core = value
        by = moves[origin]
        return tuple.__new__(
            Tensor, (address + by, dtype, shape, strides, space, origin + by, sub_core)
        )
    if kind is list or kind is tuple:
        return kind([shifted(item, moves) for item in value])
    if kind is dict:
        return {name: shifted(item, moves) for name, item in value.items()}
    return value


class Allocations:
    """The blocks of one call. Its temporaries are freed at the end; if it fails, its outputs too.

    `workspace` hands out the temporaries instead, for a caller that brings its own.
    """

    def __init__(self, memory: DeviceMemory, workspace: Callable[[int], int] | None) -> None:
        self._memory, self._workspace = memory, workspace
        self.blocks: list[tuple[bool, int, int]] = []

    def allocate(self, is_output: bool, size_bytes: int) -> int:
        address = ((not is_output and self._workspace) or self._memory.allocate)(size_bytes)
        self.blocks.append((is_output, size_bytes, address))
        return address

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        for is_output, _size, address in reversed(self.blocks):
            if error if is_output else not self._workspace:
                self._memory.free(address)


class Repeat:
    """A call as it was first planned. `blocks` are its allocations: (is output, size, address)."""

    def __init__(
        self,
        op: str,
        plan: Plan,
        arguments: dict[str, Any],
        result: Any,
        origins: Sequence[int],
        blocks: Sequence[tuple[bool, int, int]],
    ) -> None:
        self.op, self._plan, self._arguments, self._result = op, plan, arguments, result
        self._origins, self._blocks = origins, blocks
        # For each program: each operand's origin in it, and in this call.
        self._operands = [
            {t.origin: t.origin + moves.get(t.origin, 0) for t in (*each.inputs, *each.outputs)}
            for each, moves in plan.programs
        ]
        known = {*origins, *(address for *_, address in blocks)}
        is_closed = all(known.issuperset(own.values()) for own in self._operands)
        self.is_usable = is_closed and not plan.has_warned

    def again(
        self, origins: Sequence[int], allocate: Callable[[bool, int], int]
    ) -> tuple[Plan, dict[str, Any], Any]:
        """The plan, the arguments and the result for tensors at other origins."""
        moves = {old: new - old for old, new in zip(self._origins, origins, strict=True)}
        for is_output, size_bytes, address in self._blocks:
            moves[address] = allocate(is_output, size_bytes) - address
        plan = object.__new__(Plan)
        plan.__dict__ = self._plan.__dict__.copy()
        plan.programs = [
            (program, {origin: at + moves[at] - origin for origin, at in operands.items()})
            for (program, _), operands in zip(plan.programs, self._operands, strict=True)
        ]
        plan.outputs = shifted(plan.outputs, moves)
        plan.temporaries = plan.temporaries and shifted(plan.temporaries, moves)
        is_output = [self._result] == self._plan.outputs
        result = plan.outputs[0] if is_output else shifted(self._result, moves)
        return plan, shifted(self._arguments, moves), result
