"""`kernel[grid](...)`: checks that the kernel fits, interprets it, and launches its program."""

import operator
import os
import sys
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import replace
from math import prod
from threading import RLock
from types import FunctionType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from npusim.base import limits
from npusim.base.dtypes import Array
from npusim.base.errors import PARAM_INVALID, InputError, NpusimError, RefusedError
from npusim.base.tensor import Space
from npusim.device import Device
from npusim.frontends import capturing
from npusim.frontends.triton import control, internals, overflow, sampling
from npusim.frontends.triton.arguments import Arguments
from npusim.frontends.triton.assembling import assembled
from npusim.frontends.triton.internals import KernelError, running
from npusim.frontends.triton.lowering import Lowering
from npusim.frontends.triton.memory import Memory
from npusim.frontends.triton.placing import Placement
from npusim.frontends.triton.recording import Instance, Recording
from npusim.frontends.triton.rewriting import rewritten
from npusim.program import Program

_MOST_INSTANCES = 65535
_ONE_LOOP = "TRITON_ALL_BLOCKS_PARALLEL"
# While it holds a list, a launch only adds its duration to that, and stores nothing.
trials_us: ContextVar[list[float] | None] = ContextVar("trials", default=None)
_lock = RLock()
_rewritten: WeakKeyDictionary[FunctionType, Callable[..., Any]] = WeakKeyDictionary()
_fitting: WeakKeyDictionary[FunctionType, set[Hashable]] = WeakKeyDictionary()


def _is_trial() -> bool:
    return trials_us.get() is not None


def call(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """A `triton.jit` function, called by a kernel or as one."""
    recording = getattr(running, "recording", None)
    if recording is None:
        raise InputError(f"{function.__name__} is a kernel; launch it as kernel[grid](...)")
    if (body := _rewritten.get(function)) is None:
        is_users = not function.__module__.startswith("triton.")
        body = _rewritten[function] = rewritten(function, control, is_users)
    frame, callers = recording.frame, recording.callers
    if frame:
        recording.callers = (*callers, frame.f_lasti)
    try:
        return body(*args, **kwargs)
    except (NpusimError, MemoryError):
        raise
    except Exception as error:
        raise KernelError(f"{recording.source}: {type(error).__name__}: {error}") from None
    finally:
        recording.frame, recording.callers = frame, callers


class _Run:
    """Instances of one launch, interpreted as they are asked for."""

    def __init__(self, launch: "_Launch", stores: bool, most_turns: int | None = None) -> None:
        self._launch, self.instances = launch, dict[int, Instance]()
        self.recording = Recording(most_turns, launch.is_one_loop)
        operands = [replace(operand, writers={}) for operand in launch.arguments.operands]
        self.memory = Memory(launch.device, self.recording, operands, stores)
        self.memory.grid = launch.grid

    def kind_of(self, instance: int, **changes: Any) -> int:
        if instance not in self.instances:
            launch, (_, rows, columns) = self._launch, self._launch.grid
            ids = instance // (rows * columns), instance // columns % rows, instance % columns
            internals.set_instance(launch.grid, ids)
            running.recording, running.memory = self.recording, self.memory
            self.memory.instance = instance
            try:
                call(
                    launch.function,
                    **launch.arguments.values,
                    **launch.arguments.constants | changes,
                )
            finally:
                del running.recording, running.memory
            self.instances[instance] = self.recording.finish_instance()
        return self.instances[instance].kind

    def placed(self, multibuffer: bool) -> tuple[Lowering, Placement]:
        lowering = Lowering(self.recording, self._launch.device.product)
        return lowering, Placement(lowering, self._launch.device.product, multibuffer)


class _Launch:
    def __init__(self, function: FunctionType, arguments: Arguments, grid: Any) -> None:
        self.function, self.name = function, function.__name__
        self.arguments, self.device = arguments, arguments.device
        product = self.device.product
        if "triton" not in product.languages:
            cause = f"Triton-Ascend does not compile for {product}; use --product a2, a3 or 950"
            raise RefusedError(f"{self.name}: {cause}", PARAM_INVALID)
        self.is_one_loop = os.environ.get(_ONE_LOOP, "").lower() in ("1", "true")
        # On chips with vector registers, the vendor's compiler must be asked for it.
        self.multibuffer = bool(
            arguments.options.get("multibuffer", not product.vector.register_based)
        )
        self.grid = self._checked(grid)

    def _checked(self, grid: Any) -> tuple[int, ...]:
        try:
            lengths = tuple(operator.index(internals.unwrapped(length)) for length in grid)
        except TypeError:
            lengths = ()
        if not 1 <= len(lengths) <= 3 or min(lengths) < 0:
            raise InputError(
                f"{self.name}: the grid must be one to three counts, such as (8,), not {grid!r}"
            )
        if (total := prod(lengths)) > limits.MAX_TRITON_INSTANCES and self.is_one_loop:
            most = limits.MAX_TRITON_INSTANCES
            raise InputError(
                f"{self.name}: npusim runs at most {most} instances; use larger blocks"
            )
        if total > _MOST_INSTANCES and not self.is_one_loop:
            raise RefusedError(
                f"{self.name}: the grid {lengths} has {total} instances, and the device launches "
                f"at most {_MOST_INSTANCES} (coreDim). Use larger blocks, loop inside the kernel, "
                f"or set {_ONE_LOOP}=1",
                PARAM_INVALID,
            )
        return (*lengths, 1, 1)[:3]

    def _preview(
        self, multibuffer: bool | None = None, **changes: Any
    ) -> tuple[Lowering, Placement]:
        """What a compiler would see, from two turns of each loop of the first instance."""
        run = _Run(self, stores=False, most_turns=2)
        run.kind_of(0, **changes)
        return run.placed(self.multibuffer if multibuffer is None else multibuffer)

    def _check_fit(self, placed: tuple[Lowering, Placement]) -> list[str]:
        def need_with(**changes: Any) -> int:
            return self._preview(**changes)[1].peaks[Space.UB].size_bytes

        product, constants = self.device.product, self.arguments.constants
        return overflow.check_fit(
            self.name, product, placed, constants, None if _is_trial() else need_with
        )

    def compile(self) -> None:
        """Refuse a kernel that does not fit before it has stored anything."""
        dtypes = [operand.view.dtype for operand in self.arguments.operands]
        capacity_bytes = self.device.product.vector.unified_buffer_bytes
        key = repr((self.arguments.constants, dtypes, self.multibuffer, capacity_bytes))
        if key not in (fitting := _fitting.setdefault(self.function, set())):
            self._check_fit(self._preview())
            fitting.add(key)

    def _interpret(self, run: _Run) -> tuple[Array, list[str]]:
        """Gives the instance that stands for each, and what that assumes."""
        total, memory, notes = prod(self.grid), run.memory, []
        if memory.stores or not self.device.engine.shortcuts:
            for instance in range(total):
                run.kind_of(instance)
            stands_for = np.arange(total)
        else:

            def depends_on_data() -> bool:
                return any(sources & ~memory.unknown for sources in run.recording.steered.values())

            stands_for, is_regular = sampling.sample(self.grid, run.kind_of, depends_on_data)
            if len(run.instances) < total:
                rest = "do as those beside them" if is_regular else "differ as that sample does"
                notes.append(
                    f"{len(run.instances)} of {total} instances were interpreted and checked; "
                    f"the others are taken to {rest}."
                )
        for source, sources in run.recording.steered.items():
            names = [
                o.name for i, o in enumerate(memory.operands) if (sources & memory.unknown) >> i & 1
            ]
            if listed := ", ".join(map(repr, names)):
                notes.append(
                    f"An address, a mask or a branch at {source} depends on {listed}, "
                    "whose values a timing-only run does not hold. Integers are taken as 0, "
                    "and floats as 1."
                )
        return stands_for, notes

    def run(self, source: str) -> None:
        device = self.device
        run = _Run(self, stores=not (device.timing_only or _is_trial()))
        stands_for, notes = self._interpret(run)
        placed = run.placed(self.multibuffer)
        warned = self._check_fit(placed)
        parts = run.memory, placed, run.instances, stands_for, self.is_one_loop
        with assembled(self.function, device, *parts) as program:
            if (trials := trials_us.get()) is not None:
                trials.append(_cold_duration_us(device, program))
                return
            device.launch(program, source=source, notes=notes + warned)
        overflow.warn(warned + [f"{self.name}: {note}" for note in notes if "depends on" in note])
        # A finding belongs to this launch's data, not to the schedule that equal launches share.
        findings = run.memory.findings.values()
        device.report([replace(f, message=f"{self.name}: {f.message}") for f in findings])
        for operand, block in zip(run.memory.operands, self.arguments.blocks, strict=False):
            block.known &= not operand.is_written


def _cold_duration_us(device: Device, program: Program) -> float:
    """From an empty L2. The device is left as it was."""
    kept = device.engine.l2.copy()
    device.evict_all()
    try:
        return device.engine.run(program, with_data=False).duration_us
    finally:
        device.engine.l2 = kept


def _caller() -> str:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("triton.", "npusim.")):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _start(function: FunctionType, grid: Any, source: str | None, args: Any, kwargs: Any) -> None:
    """With no `source`, the kernel is only checked."""
    started = _Launch(function, Arguments(function, args, kwargs), grid)
    with _lock, started.device.lock, np.errstate(all="ignore"):
        if prod(started.grid):
            started.compile()
            if source:
                started.run(source)


def launch(
    function: FunctionType, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any
) -> Any:
    if callable(grid):
        arguments = Arguments(function, args, kwargs)
        grid = grid(arguments.options | arguments.given)
    start = _start if warmup or _is_trial() else capturing.recorded(_start)
    start(function, grid, None if warmup else _caller(), args, kwargs)
    return SimpleNamespace(name=function.__name__)
