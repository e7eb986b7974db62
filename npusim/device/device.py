"""A simulated NPU: a product, its memory, a clock and a growing trace."""

import warnings
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from math import prod
from threading import RLock, local
from typing import Any, Self

import numpy as np

from npusim.base.dtypes import Array, dtype_of
from npusim.base.errors import HazardWarning, InputError, NoDataError
from npusim.base.files import PathLike
from npusim.base.hazard import Hazard
from npusim.base.locking import locked
from npusim.base.tensor import Tensor
from npusim.device.races import Races, Work
from npusim.device.regions import current_region
from npusim.device.repeats import Allocations, Repeat, call_key, shifted
from npusim.device.timeline import DEFAULT_STREAM, HOST_STREAM, HostClock, Timeline
from npusim.engine import Engine
from npusim.kernels.builder import Builder
from npusim.kernels.spec import KernelSpec, Tiling
from npusim.ops.call_plan import Plan
from npusim.ops.registry import find_op
from npusim.product import Overrides, Product, load_product
from npusim.product.names import DEFAULT_PRODUCT
from npusim.program import Program
from npusim.trace import Trace
from npusim.trace.records import Call, KernelRun

_entered: ContextVar[tuple["Device", ...]] = ContextVar("entered devices", default=())
_MOST_REPEATS = 4096
_default: list["Device"] = []
_chosen: ContextVar["Device | None"] = ContextVar("chosen device", default=None)


def current_device() -> "Device":
    """The innermost device of this thread's or task's `with` blocks; or else the default one."""
    if entered := _entered.get():
        return entered[-1]
    if not _default:
        _default.append(Device())
    # If two threads have each made one, both take the first.
    return chosen if (chosen := _chosen.get()) and chosen in _default else _default[0]


def set_default_device(device: "Device", *others: "Device") -> None:
    """Make `device` the current one outside any `with` block, with the other cards of its host."""
    _default[:] = [device, *others]
    _chosen.set(None)


def default_devices() -> list["Device"]:
    return _default


def choose_device(device: "Device") -> None:
    """Make a card current for this thread, until the end of its `with` block if it is in one."""
    if entered := _entered.get():
        _entered.set((*entered[:-1], device))
    else:
        _chosen.set(device if device.index else None)


class Device:
    """One chip. As a context manager it makes itself current. Calls of threads take turns.

    With `timing_only` no values are computed. Without `shortcuts`, every instruction of every
    launch is stepped through, as a reference. Without `settle_l2`, that also holds, and library
    kernels meet L2 transfer by transfer. A device shares its host with the one that it is `beside`.
    """

    def __init__(
        self,
        product: PathLike | Product = DEFAULT_PRODUCT,
        *,
        overrides: Overrides = (),
        timing_only: bool = False,
        shortcuts: bool = True,
        settle_l2: bool = True,
        beside: "Device | None" = None,
    ) -> None:
        self.product = load_product(product, overrides)
        self.timing_only = timing_only
        # Its number among the cards of its host.
        self.index = 0
        self.engine = Engine(self.product, shortcuts, settle_l2)
        self.memory = self.engine.memory
        self.trace = Trace(self.product, timing_only)
        host = beside.timeline.host if beside else HostClock()
        self.timeline: Timeline = Timeline(self.product, host)
        self.warns_of_hazards, self._is_rehearsing = True, False
        self._races = Races(self.memory, self.timeline)
        self._warned: set[str] = set()
        self.lock, self._own = RLock(), local()
        self.built: dict[KernelSpec, Builder] | None = {} if timing_only and shortcuts else None
        self._repeats: dict[Hashable, Repeat] = {}
        self._prepared: list[tuple[int, int, bool]] = []

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __repr__(self) -> str:
        return f"<Device {self.product}{', timing only' if self.timing_only else ''}>"

    @property
    def stream(self) -> int:
        """The one on which this thread's calls are queued."""
        return getattr(self._own, "stream", DEFAULT_STREAM)

    @stream.setter
    def stream(self, stream: int) -> None:
        self._own.stream = stream

    @contextmanager
    def on_stream(self, stream: int) -> Iterator[None]:
        outer, self.stream = self.stream, stream
        try:
            yield
        finally:
            self.stream = outer

    @locked
    def synchronize(self, stream: int | None = None) -> None:
        """The host waits for a stream, or for all."""
        self.timeline.synchronize(None if stream is None else self.timeline.mark(stream))

    @property
    def last_call(self) -> Call:
        """The latest of this thread, which may not be the last of the trace."""
        call: Call = self._own.call
        return call

    @property
    def last_repeat(self) -> tuple[Repeat, Sequence[int]] | None:
        """How to make this thread's latest call again, and the origins that its tensors had."""
        return getattr(self._own, "repeat", None)

    def empty(self, shape: Sequence[int], dtype: object) -> Tensor:
        element = dtype_of(dtype)
        if any(length < 0 for length in shape):
            raise InputError(f"the shape {list(shape)} has a negative length")
        return Tensor.at(self.memory.allocate(prod(shape) * element.size_bytes), element, shape)

    def free(self, tensor: Tensor) -> None:
        self.memory.free(tensor.origin)

    def upload(self, values: Array) -> Tensor:
        """A new tensor that holds `values`, outside L2."""
        tensor = self.empty(np.shape(values), np.asarray(values).dtype)
        self.write(tensor, values)
        return tensor

    def write(self, tensor: Tensor, values: Array) -> None:
        """Fill a tensor from the host, which goes past L2."""
        self.prepare(*tensor.span, is_warm=False)
        if not self.timing_only:
            self.memory.array(tensor)[...] = values

    def read(self, tensor: Tensor) -> Array:
        """A copy of a tensor's values."""
        if self.timing_only:
            raise NoDataError("a timing-only run holds no values; run without timing-only")
        return self.memory.array(tensor).copy()

    def warm(self, tensor: Tensor) -> None:
        """Put a tensor in L2, as if it had just been read."""
        self.prepare(*tensor.span, is_warm=True)

    @locked
    def evict_all(self) -> None:
        """Empty L2, as a benchmark does before each run."""
        self.engine.l2.clear()

    @locked
    def prepare(self, start: int, end: int, is_warm: bool) -> None:
        """Put a range of addresses into L2, or take it out."""
        if is_warm:
            self.engine.l2.touch(start, end, write=False)
        if is_warm or self.engine.l2.drop(start, end)[0]:
            self._prepared.append((start, end, is_warm))

    @locked
    def call(
        self,
        op: str,
        /,
        *args: Any,
        tiling: Tiling | None = None,
        module: str = "",
        source: str = "",
        workspace: Callable[[int], int] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Run an op, and give the tensors that it wrote.

        `module` and `source` label the call in the trace. `workspace` hands out the addresses of
        temporaries, for a caller that brings its own.
        """
        key, origins = call_key(args, kwargs) if self.engine.shortcuts else (None, [])
        key = key and (op, tiling, key)
        if repeat := self._repeats.get(key):
            return self.repeat(repeat, origins, module, source, workspace)
        found = find_op(op)
        arguments = found.bind(*args, **kwargs)
        with Allocations(self.memory, workspace) as made:
            allocators = partial(made.allocate, True), partial(made.allocate, False)
            plan = Plan(self.product, *allocators, tiling or Tiling(), self.built)
            result = found.planner(plan, **arguments)
            self.run_plan(op, plan, arguments, module, source, result)
        if key and (repeat := Repeat(op, plan, arguments, result, origins, made.blocks)).is_usable:
            if len(self._repeats) >= _MOST_REPEATS:
                del self._repeats[next(iter(self._repeats))]
            self._repeats[key] = repeat
            self._own.repeat = repeat, origins
        return result

    def repeat(
        self,
        repeat: Repeat,
        origins: Sequence[int],
        module: str,
        source: str,
        workspace: Callable[[int], int] | None = None,
    ) -> Any:
        """Make a call again, with its tensors at these origins."""
        with Allocations(self.memory, workspace) as made:
            plan, arguments, result = repeat.again(origins, made.allocate)
            self.run_plan(repeat.op, plan, arguments, module, source, result)
        self._own.repeat = repeat, origins
        return result

    def launch(
        self,
        program: Program,
        *,
        source: str = "",
        moves: Mapping[int, int] = {},
        notes: Sequence[str] = (),
        written: Collection[int] | None = None,
    ) -> Call:
        """Run a program that is no op's, as a call of its own. `Engine.run` explains `moves`.

        `written` has the origins of the outputs that it writes, once it has run. None means all.
        """
        with self.lock:
            run = self.engine.run(program, not (self.timing_only or program.has_host_values), moves)
            reads, writes = (
                [shifted(tensor, {tensor.origin: 0, **moves}) for tensor in tensors]
                for tensors in (program.inputs, program.outputs)
            )
            writes = [tensor for tensor in writes if written is None or tensor.origin in written]
            plan = Plan(self.product, self.memory.allocate, self.memory.allocate, notes=[*notes])
            plan.values = "host" if program.has_host_values else "schedule"
            return self.record(program.name, plan, (run,), None, "", source, reads, writes)

    @locked
    def run_plan(
        self,
        op: str,
        plan: Plan,
        arguments: dict[str, Any] | None,
        module: str,
        source: str,
        result: Any = (),
    ) -> Call:
        """`result` holds the tensors that the call writes."""
        with_data = not self.timing_only and plan.values == "schedule"
        runs = tuple([self.engine.run(each, with_data, moves) for each, moves in plan.programs])
        # A caller that brings its own workspace may give it to two streams.
        writes = [result, plan.temporaries] if plan.temporaries else result
        return self.record(
            plan.name or op, plan, runs, arguments, module, source, arguments, writes
        )

    def record(
        self,
        op: str,
        plan: Plan,
        runs: tuple[KernelRun, ...],
        arguments: dict[str, Any] | None,
        module: str,
        source: str,
        reads: Any = (),
        writes: Any = (),
    ) -> Call:
        """Put kernels that have run on the current stream, and into the trace."""
        stream = self.stream
        placed: dict[str, Any] = {"start_us": 0.0}
        hazards: tuple[Hazard, ...] = ()
        if not self._is_rehearsing:
            placed = self.timeline.queue(stream, runs, bool(module))
            work = Work(op, source, placed["number"], reads, writes, self.memory.allocations)
            hazards = self._races.add(stream, work)
        call = Call(
            op=op,
            kernels=runs,
            arguments=arguments,
            outputs=tuple(plan.outputs),
            tiling=plan.tiling.chosen(),
            basis=plan.basis,
            values=plan.values,
            module=module,
            source=source,
            notes=tuple(plan.notes),
            workspace=tuple([(tensor.address, tensor.size_bytes) for tensor in plan.temporaries]),
            prepared=tuple(self._prepared),
            region=current_region.get(),
            hazards=hazards if plan.is_listed else (),
            is_listed=plan.is_listed,
            **placed,
        )
        self._prepared.clear()
        self._own.call, self._own.repeat = call, None
        if not self._is_rehearsing:
            self.trace.add(call)
            if plan.is_listed:
                self._warn_of(call.all_hazards)
            else:
                self.report(hazards)
        return call

    @locked
    def check_host_write(self, name: str, source: str, tensor: Tensor) -> None:
        """For what the host does at once and in no time, such as freeing memory."""
        work = Work(name, source, -1, (), tensor, self.memory.allocations)
        self.report(self._races.add(HOST_STREAM, work))

    def report(self, hazards: Sequence[Hazard]) -> None:
        """List hazards with the latest call, if they belong to none."""
        if hazards and (calls := self.trace.calls):
            calls[-1] = replace(calls[-1], hazards=(*calls[-1].hazards, *hazards))
        self._warn_of(hazards)

    def _warn_of(self, hazards: Sequence[Hazard]) -> None:
        for hazard in hazards if self.warns_of_hazards or not self.trace.calls else ():
            if hazard.message not in self._warned:
                self._warned.add(hazard.message)
                file, _, line = (hazard.sources or ("npusim:0",))[-1].rpartition(":")
                place = (file, int(line)) if line.isdigit() else (file or line, 0)
                warnings.warn_explicit(hazard.message, HazardWarning, *place)

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Calls inside are made, but are neither timed nor traced, as while a graph is captured."""
        with self.lock:
            l2, self._is_rehearsing = self.engine.l2.copy(), True
            try:
                yield
            finally:
                self.engine.l2, self._is_rehearsing = l2, False

    @contextmanager
    def as_graph(self) -> Iterator[None]:
        """The host pays once for all the calls inside."""
        with self.lock:
            self.timeline.dispatch = "graph"
            try:
                yield
            finally:
                self.timeline.dispatch = "eager"
