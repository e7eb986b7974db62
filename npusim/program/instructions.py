"""The instructions of a program, and what each means in NumPy.

`source` is the user's `file:line`, where there is one. The `apply` of an instruction that does work
takes the arrays of its `writes`, and then those of its `reads`.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array, DType, widened
from npusim.base.tensor import Space, Tensor
from npusim.program.pipes import M, Pipe, V, copy_pipe

# Gives the bytes behind a descriptor, as a writable array.
Resolve = Callable[[Tensor], Array]


class _Work:
    __slots__ = ()

    def execute(self: Any, resolve: Resolve) -> None:
        self.apply(*map(resolve, (*self.writes, *self.reads)))


@dataclass(slots=True)
class Copy(_Work):
    """Move a tile between memories, converting it to the dtype of `dst`.

    `convert` is arithmetic done on the way, as the FIX pipe scales a result; it gets the source
    and then each of `extras`. An atomic copy adds to what `dst` holds.
    """

    dst: Tensor
    src: Tensor
    bypass_l2: bool = False
    atomic: bool = False
    convert: Callable[..., Array] | None = None
    extras: tuple[Tensor, ...] = ()
    source: str = ""
    # Other cores read the same rows at about the same time, and so queue for them in L2.
    contended: bool = False
    # A rate below the path's, where a change of layout on the way sets the pace.
    rate_bytes_per_cycle: float | None = None
    pipe: Pipe = field(init=False)

    def __post_init__(self) -> None:
        self.pipe = copy_pipe(self.dst, self.src)

    def at(self, address: int) -> "Copy":
        """The same transfer with its end in GM at another address."""
        dst, src = self.dst, self.src
        if dst.space is Space.GM:
            dst = tuple.__new__(Tensor, (address, *dst[1:]))
        else:
            src = tuple.__new__(Tensor, (address, *src[1:]))
        options = self.bypass_l2, self.atomic, self.convert, self.extras, self.source
        return Copy(dst, src, *options, self.contended, self.rate_bytes_per_cycle)

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return self.src, *self.extras

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.dst,)

    def apply(self, dst: Array, values: Array, *extras: Array) -> None:
        if self.convert is not None:
            values = self.convert(values, *extras)
        if values.shape != dst.shape and values.size == dst.size:
            values = values.reshape(dst.shape)
        dst[...] = dst + values.astype(dst.dtype) if self.atomic else values


class Step(NamedTuple):
    """`calls` machine instructions, each over `elements` of `dtype`; the product prices them.

    The instruction "scalar" stands for values that pass through the scalar unit one by one, while
    the vector unit waits.
    """

    instruction: str
    dtype: DType
    elements: int
    calls: int = 1


@dataclass(slots=True)
class Compute(_Work):
    """A chain of machine instructions on one tile, on the vector or the scalar pipe.

    `function` maps the arrays of `srcs` to the values of `dsts` (a tuple, if several), which are
    rounded as they are stored, or to None if they are already in place. `steps` is what the
    chain costs.
    """

    name: str
    function: Callable[..., Any]
    dsts: tuple[Tensor, ...]
    srcs: tuple[Tensor, ...]
    steps: tuple[Step, ...]
    pipe: Pipe = V
    source: str = ""
    # The registers that a vector function loads and stores, where its views do not tell.
    registers: tuple[int, int] | None = None

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return self.srcs

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return self.dsts

    def apply(self, *arrays: Array) -> None:
        count = len(self.dsts)
        results = self.function(*arrays[count:])
        if results is None:
            return
        if count == 1:
            arrays[0][...] = results
        elif count:
            # A result may be a view of a source that an earlier destination overwrites.
            for dst, values in zip(arrays[:count], [np.array(r) for r in results], strict=True):
                dst[...] = values


@dataclass(slots=True)
class Deferred:
    """Work whose addresses and cost show only as it runs, such as a user's vector function.

    `run` is called as the work starts, does it, and gives a `Compute` that says what it touched and
    cost. In a run without data it is given None.
    """

    run: Callable[[Resolve | None], Compute]
    pipe: Pipe = V
    source: str = ""


@dataclass(slots=True)
class Matmul(_Work):
    """`dst = left @ right`, plus `addend`: a bias row, or `dst` itself to accumulate."""

    dst: Tensor
    left: Tensor
    right: Tensor
    addend: Tensor | None = None
    source: str = ""
    pipe: Pipe = M
    # Gives the product of operands that are held as codes. It also gets each of `scales`.
    multiply: Callable[..., Array] | None = None
    # Timed at the rate of HF32, a float32 with fewer bits. The values keep them all.
    hf32: bool = False
    scales: tuple[Tensor, ...] = ()

    @property
    def reads(self) -> tuple[Tensor, ...]:
        operands = self.left, self.right, *self.scales
        return (*operands, self.addend) if self.addend else operands

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.dst,)

    def apply(self, dst: Array, left: Array, right: Array, *others: Array) -> None:
        addend = others[-1] if self.addend else None
        if self.multiply:
            values = self.multiply(left, right, *others[: len(self.scales)])
        elif self.dst.dtype.kind == "int":
            # Integer sums are exact in float64, which has a BLAS routine where int32 has none.
            values = (left.astype(np.float64) @ right.astype(np.float64)).astype(dst.dtype)
        else:
            values = widened(left) @ widened(right)
        if addend is None:
            dst[...] = values
        else:
            np.add(values, addend, out=dst, casting="unsafe")


@dataclass(slots=True)
class SetFlag:
    """Raise a flag once all earlier work of `pipe` has landed.

    Flags count: each set releases one wait, in order. A flag belongs to its block unless `shared`.
    """

    pipe: Pipe
    flag: Hashable
    shared: bool = False
    source: str = ""
    # It stands for one turn at the lock of a tile.
    is_lock: bool = False


@dataclass(slots=True)
class WaitFlag:
    """Stall `pipe` until the flag is raised. On a scalar pipe this stops all issue."""

    pipe: Pipe
    flag: Hashable
    shared: bool = False
    source: str = ""
    # It stands for one turn at the lock of a tile.
    is_lock: bool = False


@dataclass(slots=True)
class Loop:
    """`body(0)` to `body(count - 1)`.

    A loop promises that its iterations differ only in addresses and leave every flag as they found
    it, so a timing-only run may skip some. Peel off any iteration that differs, such as a tail.
    """

    count: int
    body: Callable[[int], "Stream"]
    # Promises that make the program's traffic quick to count: the loop does not touch GM; each
    # iteration reads bytes of its own.
    is_on_chip: bool = False
    is_sweep: bool = False


Work = Copy | Compute | Matmul
Instruction = Work | Deferred | SetFlag | WaitFlag
# Read one item at a time. The item after a scalar instruction is asked for only once that
# instruction has run, so a generator can branch on a value that it read from memory.
Stream = Iterable[Instruction | Loop]
