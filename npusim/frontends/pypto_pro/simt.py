"""SIMT functions: scalar code that runs once for each thread, as one instruction of the V pipe."""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import update_wrapper
from itertools import product
from math import prod
from typing import Any, NamedTuple, NoReturn

import numpy as np
from greenlet import greenlet

from npusim.base.dtypes import FLOAT32, UINT8, DType
from npusim.base.errors import NoDataError
from npusim.base.tensor import Space, Tensor, ceil_div
from npusim.frontends.pypto_pro import constraints
from npusim.frontends.pypto_pro.compiling import Compiler, outer_names
from npusim.frontends.pypto_pro.cores import Core, run_body
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, require
from npusim.frontends.pypto_pro.rewriting import Rewriter, call
from npusim.frontends.pypto_pro.scalars import typed
from npusim.frontends.pypto_pro.tensors import GlobalTensor
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.frontends.pypto_pro.vf.buffer import ByteSet
from npusim.program import Compute, Step
from npusim.program.instructions import Resolve
from npusim.program.meanings.registers import REGISTER_BYTES

MOST_THREADS = 2048
_RUNNING: ContextVar["Threads"] = ContextVar("threads")


class Dim3(NamedTuple):
    x: int
    y: int = 1
    z: int = 1


def running() -> "Threads":
    threads = _RUNNING.get(None)
    if threads is None:
        raise ParserSyntaxError("this can be used only in a function that pl.simt.launch runs")
    return threads


class _Counting(Rewriter):
    """Counts each operator as it is evaluated."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return call("__counted__", _instruction(node), super().visit_BinOp(node))  # type: ignore[arg-type]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        return self.visit(self.spelled_out(node))


def _instruction(node: ast.BinOp) -> ast.Constant:
    return ast.Constant("div" if isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod) else "add")


def _counted(instruction: str, value: Any) -> Any:
    _RUNNING.get().counts[instruction] += 1
    return value


class SimtFunction:
    """An entry if it has `max_threads`, and otherwise a helper of one."""

    role = "simt"

    def __init__(self, function: Callable[..., Any], max_threads: int | None) -> None:
        update_wrapper(self, function)
        self.source_function, self.max_threads = function, max_threads
        self._captured = outer_names(function)

    def body(self, compiler: Compiler) -> Callable[..., Any]:
        names = {"__counted__": _counted}
        return compiler.compile(self.source_function, self._captured, _Counting, names)

    def __call__(self, *args: Any) -> Any:
        name = self.source_function.__name__
        require(self.max_threads is None, f"{name} has max_threads; start it with pl.simt.launch")
        return self.body(running().core.launch.compiler)(*args)


class _NoValue:
    """What a timing-only run reads. It can be computed on and stored, but can decide nothing."""

    def _same(self, *_: object) -> "_NoValue":
        return self

    def _refuse(self) -> NoReturn:
        raise NoDataError(
            "a thread acts on a value, and a timing-only run has none; run it in full"
        )

    __bool__ = __index__ = _refuse


for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]:
    setattr(_NoValue, f"__{_name}__", _NoValue._same)
    setattr(_NoValue, f"__r{_name}__", _NoValue._same)
for _name in ["neg", "pos", "invert", "eq", "ne", "lt", "le", "gt", "ge"]:
    setattr(_NoValue, f"__{_name}__", _NoValue._same)


class _Elements:
    """A tile or a tensor as the threads see it, with the shapes that it had at the launch."""

    def __init__(self, given: Tile | GlobalTensor) -> None:
        constraints.check("getval", {"container": given})
        self.shape, self.dtype, self._label = given.shape, given.dtype, repr(given)
        self.valid_shape = getattr(given, "valid_shape", given.shape)
        if isinstance(given, Tile):
            require(given.space is Space.UB, f"threads take Vec tiles, not a {given}")
            self._whole = given.view(given.shape)
        else:
            require(given.layout.name == "ND", f"threads take ND tensors, not {given.layout.name}")
            self._whole = given.view(given.shape, given.strides, 0)
            require(given.holds(self._whole), f"the {given} reaches outside its argument")

    def _element(self, index: Any, writes: bool) -> Tensor | None:
        parts = index if isinstance(index, tuple) else (index,)
        require(not any(isinstance(p, slice) for p in parts), "a thread cannot take a slice")
        require(len(parts) == len(self.shape), f"the {self._label} takes {len(self.shape)} indices")
        offset = sum(int(i) * stride for i, stride in zip(parts, self._whole.strides, strict=True))
        element, threads = self._whole.view((1,), (1,), offset), _RUNNING.get()
        if not self._whole.span[0] <= element.address < self._whole.span[1]:
            message = f"a thread's index {list(parts)} lies outside the {self._label}. Check it."
            threads.core.report("out-of-bounds", message, element)
            return None
        threads.touch(element, writes)
        return element

    def __getitem__(self, index: Any) -> Any:
        element, resolve = self._element(index, False), _RUNNING.get().resolve
        if resolve is None:
            return _NoValue()
        return typed(resolve(element)[0] if element else 0, self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        element, resolve = self._element(index, True), _RUNNING.get().resolve
        if element and resolve:
            resolve(element)[0] = np.array(typed(value, self.dtype)).astype(self.dtype.numpy)


def argument(value: Any, annotation: Any) -> Any:
    if isinstance(value, Tile | GlobalTensor):
        return _Elements(value)
    require(
        isinstance(value, int | float), f"threads take tiles, tensors and numbers, not {value!r}"
    )
    return typed(value, annotation) if isinstance(annotation, DType) else value


class Threads:
    """One launch of an entry on one core. The threads run in turn, with x fastest."""

    def __init__(
        self,
        core: Core,
        entry: SimtFunction,
        shape: Dim3,
        args: Sequence[Any],
        grid: tuple[int, int],
    ) -> None:
        self.core, self.shape, (self.block, self.blocks) = core, shape, grid
        self.index, self.number = Dim3(0, 0, 0), 0
        self.resolve: Resolve | None = None
        self.counts: Counter[str] = Counter()
        self._entry, self._args, self._source = entry, args, core.source()
        # For the reads and for the writes: by element, a thread that touched it, and its line.
        self._touched: tuple[dict[Tensor, tuple[int, str]], ...] = {}, {}

    def touch(self, element: Tensor, writes: bool) -> None:
        self.counts["gather"] += 1
        for wrote in (True, False) if writes else (True,):
            other, line = self._touched[wrote].get(element, (self.number, ""))
            if other != self.number:
                kind = f"{'write' if writes else 'read'}-after-{'write' if wrote else 'read'}"
                message = (
                    f"threads {other} ({line}) and {self.number} touch one element, one writes it, "
                    "and nothing orders them. Give each thread its own, or launch twice."
                )
                self.core.report(kind, message, element, line)
        self._touched[writes].setdefault(element, (self.number, self.core.source()))

    def run(self, resolve: Resolve | None) -> Compute:
        self.resolve, body = resolve, self._entry.body(self.core.launch.compiler)
        most: Counter[str] = Counter()

        def each_thread() -> None:
            _RUNNING.set(self)
            for number, (z, y, x) in enumerate(product(*map(range, self.shape[::-1]))):
                self.number, self.index, self.counts = number, Dim3(x, y, z), Counter()
                require(body(*self._args) is None, "an entry cannot return a value; store it")
                most.update(self.counts - most)

        # Outside the core's greenlet, the kernel's own ops are refused.
        greenlet(lambda: run_body(each_thread, self._source)).switch()
        srcs, dsts = (_views(list(elements)) for elements in self._touched)
        self.core.launch.written.update(view.origin for view in dsts if view.space is Space.GM)
        # A thread is priced as one lane of a register, and all take as long as the slowest.
        threads = prod(self.shape)
        steps = tuple(Step(name, FLOAT32, threads, calls) for name, calls in most.items())
        registers = ceil_div(threads * FLOAT32.size_bytes, REGISTER_BYTES) * most["gather"], 0
        name = self._entry.source_function.__name__
        return Compute(name, lambda *_: None, dsts, srcs, steps, registers=registers)


def _views(elements: list[Tensor]) -> tuple[Tensor, ...]:
    """The elements of each tile or tensor, as a few views."""
    views: list[Tensor] = []
    for space, origin, sub_core in dict.fromkeys(element[4:] for element in elements):
        spans = [e.span for e in elements if e.space is space and e.origin == origin]
        start = min(spans)[0]
        held = ByteSet(max(high for _, high in spans) - start)
        for low, high in spans:
            held.array[low - start : high - start] = True
        views += [
            Tensor(start + view.address, UINT8, view.shape, view.strides, space, origin, sub_core)
            for view in held.views(sub_core)
        ]
    return tuple(views)
