"""The state of one call of a vector function, and the table of ops."""

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from npusim.base.dtypes import UINT8, Array, DType
from npusim.base.tensor import Space, Tensor
from npusim.frontends.pypto_pro.cores import Core
from npusim.frontends.pypto_pro.scalars import typed
from npusim.frontends.pypto_pro.vf.buffer import Buffer
from npusim.frontends.pypto_pro.vf.enums import choice
from npusim.frontends.pypto_pro.vf.values import Mask, Register, UnalignedRegister, expect
from npusim.program import Compute, Step
from npusim.program.meanings.registers import REGISTER_BYTES

_F = TypeVar("_F", bound=Callable[..., Any])

# Each op takes the machine, and then the arguments of `vf.NAME`.
OPS: dict[str, Callable[..., Any]] = {}
# The ops that give the same for several registers laid end to end as for each in turn.
LANEWISE: set[str] = set()
RUNNING: ContextVar["Machine"] = ContextVar("machine")


def op(*names: str, lanewise: bool = False) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        for name in names or [function.__name__]:
            LANEWISE.update([name] * lanewise)
            OPS[name], function.__qualname__ = function, f"vf.{name}"
        return function

    return register


@dataclass
class SpecialRegisters:
    """What a core keeps between calls: the bytes squeezed so far, and by the latest squeeze."""

    squeezed_bytes: int = 0
    unstored_bytes: int | None = None
    depends_on_data: bool = False


def special_registers(core: Core) -> SpecialRegisters:
    found: SpecialRegisters = core.state.setdefault(SpecialRegisters, SpecialRegisters())
    return found


class Lanes:
    """What an op needs to compute its result."""

    buffer: Any

    def __init__(self) -> None:
        self.counts: defaultdict[tuple[str, DType], int] = defaultdict(int)
        # The running op's source line, and the current value of its destination variable.
        self.source = ""
        self.target: Any = None
        self.reads_target = False
        # Unaligned stores whose last bytes still wait in their register: the line, and the end.
        self.unflushed: dict[UnalignedRegister, tuple[str, int]] = {}

    def previous(self, dtype: DType) -> Array:
        """What the target holds, for an op that also reads it."""
        if type(self.target) is not Register:
            raise TypeError(
                "this op reads the register that it is assigned to; load or fill that first"
            )
        self.reads_target = True
        return self.target.viewed(dtype)

    def masked(self, values: Array, dtype: DType, mask: Mask, mode: object = None) -> Register:
        """A result whose inactive lanes are zero, or else the target's."""
        if type(mask) is not Mask:
            expect(Mask, mask)
        merges = mode is not None and choice(mode, "MergeMode") == "MERGING"
        keeps, lanes = merges and type(self.target) is Register, mask.partial(dtype.size_bytes)
        self.reads_target |= keeps
        if lanes is not None:
            kept = self.previous(dtype).copy() if keeps else np.zeros(len(lanes), dtype.numpy)
            np.copyto(kept, values, where=lanes)
            values = kept
        return Register(values, dtype)


class Machine(Lanes):
    buffer: Buffer

    def __init__(self, core: Core, data: Array, vector_mask: int) -> None:
        super().__init__()
        self.core, self.vector_mask = core, vector_mask
        self.buffer = Buffer(data, self._report_unfenced)
        self.uses_special = self.has_findings = False
        # Gets each op's name, function and arguments, and makes the call.
        self.on_op: Callable[..., Any] | None = None

    @property
    def special(self) -> SpecialRegisters:
        self.uses_special = True
        return special_registers(self.core)

    def finish(self, name: str) -> Compute:
        """What the call touched and cost."""
        for source, end in self.unflushed.values():
            message = (
                "the last bytes of this unaligned store never leave their register. "
                "Call vf.store_unalign_post after it."
            )
            span = end - end % 32, end
            self._report("unflushed-store", message, span, source)
        steps = tuple(
            Step(instruction, dtype, REGISTER_BYTES // dtype.size_bytes, calls)
            for (instruction, dtype), calls in self.counts.items()
        )
        buffer, sub_core = self.buffer, self.core.sub_core
        dsts, srcs = buffer.written.views(sub_core), buffer.sources(sub_core)
        return Compute(name, _done, dsts, srcs, steps, registers=(buffer.loads, buffer.stores))

    def _report_unfenced(self, address: int, store_source: str, register: object) -> None:
        # The chip keeps a store and a load in order when they use the same register.
        if register is not self.target:
            message = (
                f"this loads byte {address} of UB, and nothing orders it after the store at "
                f"{store_source}. Put vf.mem_bar() between them."
            )
            span, sources = (address, address + 1), (store_source, self.source)
            self._report("read-after-write", message, span, *sources)

    def _report(self, kind: str, message: str, span: tuple[int, int], *sources: str) -> None:
        self.has_findings = True
        self.core.launch.report(kind, message, Space.UB, span, *sources)


def whole_buffer(core: Core) -> Tensor:
    size_bytes = core.product.capacity_bytes(Space.UB)
    return Tensor.at(0, UINT8, (size_bytes,), space=Space.UB, sub_core=core.sub_core)


def scalar(value: Any, dtype: DType) -> Any:
    """A number as one lane holds it."""
    if not isinstance(value, int | float | np.number):
        raise TypeError(f"expected a number, not {value!r}")
    if dtype.kind == "float" and dtype.size_bytes == 1:
        raise TypeError(f"a number cannot be {dtype}; convert a register with vf.astype")
    return dtype.numpy.type(int(typed(value, dtype)) if dtype.kind == "int" else float(value))


def _done(*sources: Array) -> None:
    """The results are in place already."""
