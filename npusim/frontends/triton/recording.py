"""What the instances of a launch do, in a form in which alike work compares equal.

A value is named by its place in the source, as a compiler names it. So the turns of a loop, and the
instances of a grid, give the same ops unless their shapes, masks or branches differ.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from types import FrameType
from typing import NamedTuple, TypeVar

import numpy as np

from npusim.base.dtypes import INT32, Array, DType, dtype_of
from npusim.base.runaway import check_length
from npusim.base.tensor import Shape

T = TypeVar("T")
# The values that need no buffer: a number that the compiler knows, and one in a scalar register.
CONSTANT, REGISTER = 0, 1


class Tag(NamedTuple):
    """What is known of one of the interpreter's arrays. A view has the `value` that it shows."""

    value: int = CONSTANT
    is_block: bool = False
    # A bit for each operand from whose data it was computed.
    sources: int = 0
    # A bit for each axis along which it varies with data, with the last axis lowest.
    data_axes: int = 0
    # Of a pointer: the operand that it was derived from, if that is known.
    operand: int | None = None


class Value(NamedTuple):
    """A scalar has the shape (). `dtype` is the result's, and `working` the widest of the op."""

    name: str
    source: str
    shape: Shape
    dtype: DType
    working: DType
    is_in_loop: bool = False
    varies_with_data: bool = False


class Access(NamedTuple):
    """The elements of an operand that one load or store moves."""

    operand: int
    dtype: DType
    shape: Shape
    strides: Shape
    # Its first axis counts pieces whose addresses are worked out one by one.
    is_gathered: bool = False
    # The mask leaves part of the block to be filled; or it has holes, and takes a select.
    is_padded: bool = False
    is_selected: bool = False


class Op(NamedTuple):
    """A load's inputs are its pointer and its mask. A store's are those, and then its data."""

    value: int
    inputs: tuple[int, ...]
    # An access; the rows, depth and columns of a dot; or the shape and the axis of a fold.
    detail: Access | tuple[int, ...] | None = None


class Repeat(NamedTuple):
    """Turns of a loop that do alike. Each takes `accesses` of its instance's addresses."""

    turns: int
    body: "Body"
    accesses: int


# The numbers of ops, and loops.
Body = tuple[int | Repeat, ...]


class Instance(NamedTuple):
    kind: int
    # For each access in turn, where it starts in device memory.
    addresses: Array


class Recording:
    """With `most_turns` it cuts every loop short, which is enough to see the buffers."""

    def __init__(self, most_turns: int | None = None, is_one_loop: bool = False) -> None:
        self.values = [Value(name, "", (), INT32, INT32) for name in ("constant", "register")]
        self.ops: dict[Op, int] = {}
        self.kinds: dict[Body, int] = {}
        self.most_turns = most_turns
        # By source line, the operands whose data decide an address, a mask or a branch there.
        self.steered: dict[str, int] = {}
        # The values for which the kernel asks for two buffers, and for moves element by element.
        self.doubled: set[int] = set()
        self.scalarised: set[int] = set()
        self.is_paused = False
        # The innermost of the user's functions, and the calls that led to it.
        self.frame: FrameType | None = None
        self.callers: tuple[int, ...] = ()
        self._numbers: dict[Hashable, int] = {}
        self._body: list[int | Repeat] = []
        self._addresses: list[int] = []
        self._depth = int(is_one_loop)
        self._place: Hashable = None
        self._ordinal = self._turns = 0

    @property
    def source(self) -> str:
        return f"{self.frame.f_code.co_filename}:{self.frame.f_lineno}" if self.frame else ""

    def finish_instance(self) -> Instance:
        kind = self.kinds.setdefault(tuple(self._body), len(self.kinds))
        instance = Instance(kind, np.array(self._addresses, np.int64))
        self._body, self._addresses, self._place, self._turns = [], [], None, 0
        return instance

    def add(
        self,
        name: str,
        tags: Sequence[Tag],
        arrays: Sequence[Array],
        is_block: bool,
        detail: Access | tuple[int, ...] | None = None,
        address: int | None = None,
    ) -> int:
        """Record an op whose result is the first of `arrays`, and give its value."""
        if self.is_paused or self.frame is None:
            return REGISTER
        place = self.callers, self.frame.f_lasti
        self._ordinal = self._ordinal + 1 if place == self._place else 0
        self._place, result = place, arrays[0]
        key = place, self._ordinal, name, result.shape, result.dtype
        value = self._numbers.get(key)
        if value is None:
            value = self._numbers[key] = len(self.values)
            dtypes = [dtype_of(array.dtype) for array in arrays]
            working = max(dtypes, key=lambda dtype: dtype.size_bytes)
            shape, varies = result.shape if is_block else (), any(t.data_axes for t in tags)
            self.values.append(
                Value(name, self.source, shape, dtypes[0], working, self._depth > 0, varies)
            )
        op = Op(value, tuple([tag.value for tag in tags]), detail)
        self._body.append(self.ops.setdefault(op, len(self.ops)))
        if address is not None:
            self._addresses.append(address)
        return value

    def elementwise(self, name: str, tags: Sequence[Tag], arrays: Sequence[Array]) -> Tag:
        value, is_block, sources, data_axes, operand = tags[0]
        for tag in tags[1:]:
            value, is_block = max(value, tag.value), is_block or tag.is_block
            sources, data_axes = sources | tag.sources, data_axes | tag.data_axes
        if name != "addptr":
            operand = None
        is_float = arrays[0].dtype.kind not in "biu"
        if value > REGISTER or (value == REGISTER and is_float and not is_block):
            value = self.add(name, tags, arrays, is_block)
            value = value if is_block or is_float else REGISTER
        return Tag(value, is_block, sources, data_axes, operand)

    def rearranged(
        self,
        name: str,
        tags: Sequence[Tag],
        arrays: Sequence[Array],
        is_block: bool = True,
        detail: tuple[int, ...] | None = None,
    ) -> Tag:
        """For an op in which an element of the result may come from any of the inputs'."""
        sources = 0
        for tag in tags:
            sources |= tag.sources
        varies = is_block and any(tag.data_axes for tag in tags)
        value = self.add(name, tags, arrays, is_block, detail)
        return Tag(value, is_block, sources, long_axes(arrays[0].shape) * varies)

    def steer(self, sources: int) -> None:
        if sources:
            self.steered[self.source] = self.steered.get(self.source, 0) | sources

    def loop(self, turns: Iterable[T], is_real: bool = True) -> Iterator[T]:
        """A loop that is not `is_real` has one turn at most, as the compiler can see."""
        outer, source = self._body, self.source
        self._depth += is_real
        try:
            for done, turn in enumerate(turns):
                if done == self.most_turns:
                    break
                self._turns += 1
                if not self._turns % 4096:
                    check_length(f"The loop at {source}", self._turns, "turns")
                self._body, self._place, before = [], None, len(self._addresses)
                try:
                    yield turn
                finally:
                    body, last = tuple(self._body), outer[-1] if outer else None
                    if type(last) is Repeat and last.body == body:
                        outer[-1] = Repeat(last.turns + 1, body, last.accesses)
                    elif body:
                        outer.append(Repeat(1, body, len(self._addresses) - before))
                    self._body = outer
        finally:
            self._depth -= is_real


def long_axes(shape: Shape) -> int:
    return sum(1 << bit for bit, length in enumerate(reversed(shape)) if length > 1)
