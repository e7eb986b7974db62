"""`@pl.vector_function`: compiling a body, and issuing a call."""

import ast
from collections.abc import Callable, Hashable
from copy import copy, deepcopy
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property, partial, update_wrapper
from typing import Any, ClassVar, TypeVar

import numpy as np
from greenlet import greenlet

from npusim.base.dtypes import DType
from npusim.base.errors import suggest
from npusim.base.tensor import Space, Tensor
from npusim.frontends.pypto_pro.compiling import WATCHER, Compiler, outer_names
from npusim.frontends.pypto_pro.cores import Core, Untraceable, current_core, run_body
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, UnsupportedError, require
from npusim.frontends.pypto_pro.rewriting import Rewriter, call
from npusim.frontends.pypto_pro.tensors import GlobalTensor
from npusim.frontends.pypto_pro.tiles import Tile, TileGroup
from npusim.frontends.pypto_pro.tracing.fingerprints import fingerprint
from npusim.frontends.pypto_pro.tracing.indices import settled
from npusim.frontends.pypto_pro.vf import limits
from npusim.frontends.pypto_pro.vf.batching import Replay
from npusim.frontends.pypto_pro.vf.machine import OPS, RUNNING, Machine, whole_buffer
from npusim.frontends.pypto_pro.vf.recording import Node, Recorder
from npusim.frontends.pypto_pro.vf.values import Mask, Pointer, Register, expect
from npusim.program import Compute, Deferred
from npusim.program.instructions import Resolve


class _Namespace:
    """`pl.Vf`. In a vector function its calls are rewritten, so any other use is a mistake."""

    def __getattr__(self, name: str) -> Any:
        if name not in OPS:
            raise _unknown(name)

        def refuse(*args: object, **kwargs: object) -> None:
            raise ParserSyntaxError(f"call vf.{name} directly, in a @pl.vector_function")

        return refuse


VF = _Namespace()


def _unknown(name: str, place: str = "") -> UnsupportedError:
    return UnsupportedError(f"{place}npusim does not support vf.{name}. {suggest(name, OPS)}")


class _TargetRewriter(Rewriter):
    """Turns `r = vf.op(...)` into a call that also gets `r`, to write into."""

    aliases: ClassVar[set[str]]

    def rewritten(self) -> ast.FunctionDef:
        self._targets: set[str] = set()
        function = super().rewritten()
        parameters = {a.arg for a in ast.walk(function.args) if isinstance(a, ast.arg)}
        if names := sorted(self._targets - parameters):
            stores: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
            function.body.insert(0, ast.Assign(stores, ast.Constant(None)))
        return ast.fix_missing_locations(function)

    def _op(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            owner = ast.unparse(node.func.value)
            if owner in self.aliases or owner.endswith(".Vf"):
                return node.func.attr
        return None

    def _held(self, target: ast.expr) -> ast.expr:
        if isinstance(target, ast.Tuple | ast.List):
            return ast.Tuple([self._held(each) for each in target.elts], ast.Load())
        if not isinstance(target, ast.Name):
            return ast.Constant(None)
        self._targets.add(target.id)
        return ast.Name(target.id, ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = self._op(node)
        if name is None:
            return super().visit_Call(node)
        source = f"{self._filename}:{node.lineno}"
        if name not in OPS:
            raise _unknown(name, f"{source}: ")
        self.generic_visit(node)
        node.func = ast.Name("__issue__", ast.Load())
        node.args[:0] = ast.Constant(name), ast.Constant(source), ast.Constant(None)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        value, is_op = node.value, self._op(node.value)
        super().visit_Assign(node)
        if is_op and isinstance(value, ast.Call):
            value.args[2] = self._held(node.targets[0])
        elif isinstance(value, ast.Name | ast.IfExp):
            node.value = call("__copied__", node.value)
        return node


def _issue(name: str, source: str, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    machine = RUNNING.get()
    machine.source, machine.target = source, target
    if kwargs.get("dtype") is not None:
        expect(DType, kwargs["dtype"])
    limits.check(name, args, kwargs)
    if machine.on_op:
        result = machine.on_op(name, OPS[name], args, kwargs)
    else:
        result = OPS[name](machine, *args, **kwargs)
    if type(result) is not tuple:
        return _written(target, result)
    require(type(target) is tuple and len(target) == 2, f"assign vf.{name} to two names")
    return tuple(map(_written, target, result))


def _written(target: Any, result: Any) -> Any:
    """A register is written in place, so a caller that passed it sees the result."""
    kind = type(target)
    if kind is Register and type(result) is Register:
        target.values, target.dtype = result.values, result.dtype
    elif kind is Mask and type(result) is Mask:
        target.bits, target.width, target.known = result.bits, result.width, result.known
    else:
        return result
    return target


def _copied(value: Any) -> Any:
    return copy(value) if type(value) in (Register, Mask) else value


_HELPERS = {"__issue__": _issue, "__copied__": _copied}


_MOST_RECORDINGS = 1024
_T = TypeVar("_T", bound="_Recording | str | None")


@dataclass
class _Recording:
    work: Compute
    nodes: list[Node]
    whole: Tensor

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self.nodes, self.whole.size_bytes)

    def run(self, resolve: Resolve | None) -> Compute:
        if resolve:
            self._replay.run(resolve(self.whole))
        return self.work


class _Call:
    """One call of a body, with its arguments as they were when it was issued."""

    def __init__(self, name: str, core: Core, body: Callable[[], object]) -> None:
        self._name, self._core, self._body = name, core, body
        self.vector_mask, self._source = core.state.get("vector mask", -1), core.source()
        self.whole = whole_buffer(core)

    def run(self, resolve: Resolve | None) -> Compute:
        machine = self._machine(resolve)
        self._run_on(machine, None)
        return machine.finish(self._name)

    def record(self, resolve: Resolve | None) -> tuple[Compute, _Recording | str]:
        machine = self._machine(resolve)
        recorder = Recorder(machine)
        machine.on_op = recorder.call
        self._run_on(machine, recorder)
        work = machine.finish(self._name)
        cause = recorder.cause or (f"{self._source} has a fault" if machine.has_findings else "")
        return work, cause or _Recording(work, recorder.nodes, self.whole)

    def _machine(self, resolve: Resolve | None) -> Machine:
        data = resolve(self.whole) if resolve else np.zeros(self.whole.shape, np.uint8)
        return Machine(self._core, data, self.vector_mask)

    def _run_on(self, machine: Machine, recorder: Recorder | None) -> None:
        def run() -> None:
            RUNNING.set(machine)
            WATCHER.set(recorder)
            run_body(self._body, self._source)

        # Outside the core's greenlet, the kernel's own ops are refused.
        greenlet(run).switch()


class VectorFunction:
    role = "vector"

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.source_function, self._captured = function, outer_names(function)
        self._bodies: dict[Compiler, Callable[..., Any]] = {}
        # By arguments: None if they have been met once, then their recording, or why there is none.
        self._calls: dict[Hashable, _Recording | str | None] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (caller := RUNNING.get(None)) is not None:
            args = tuple(map(_rewound, args))
            kwargs = {name: _rewound(value) for name, value in kwargs.items()}
            return self._body(caller.core.launch.compiler)(*args, **kwargs)
        core = current_core()
        pipe, body = core.pipe("V"), self._body(core.launch.compiler)
        tiles: list[Tile] = []
        args = tuple(_snapshot(value, tiles) for value in args)
        kwargs = {name: _snapshot(value, tiles) for name, value in kwargs.items()}
        call = _Call(self.source_function.__name__, core, partial(body, *args, **kwargs))
        run = call.run
        if core.launch.device.engine.shortcuts:
            key = body, fingerprint([args, kwargs]), call.vector_mask, call.whole
            run = partial(self._run_once, key, call)
            if core.is_traced:
                found = self._calls.get(key) or self._remember(key, call.record(None)[1])
                if isinstance(found, str):
                    raise Untraceable(found)
                run = found.run
        core.issue(Deferred(run, pipe), tiles)
        return None

    def _run_once(self, key: Hashable, call: _Call, resolve: Resolve | None) -> Compute:
        """Recording takes longer than running, so it waits until the arguments come again."""
        found = self._calls.get(key)
        if isinstance(found, _Recording):
            return found.run(resolve)
        if found is None and key in self._calls:
            work, found = call.record(resolve)
        else:
            work = call.run(resolve)
        self._remember(key, found)
        return work

    def _remember(self, key: Hashable, found: _T) -> _T:
        if key not in self._calls and len(self._calls) >= _MOST_RECORDINGS:
            del self._calls[next(iter(self._calls))]
        self._calls[key] = found
        return found

    def _body(self, compiler: Compiler) -> Callable[..., Any]:
        if compiler not in self._bodies:
            outer = (
                self.source_function.__globals__
                | outer_names(self.source_function)
                | self._captured
            )
            aliases = {"vf", *(name for name, value in outer.items() if value is VF)}
            rewriter = type("Rewriter", (_TargetRewriter,), {"aliases": aliases})
            names = {"vf": VF, **_HELPERS}
            body = compiler.compile(self.source_function, self._captured, rewriter, names)
            self._bodies[compiler] = body
        return self._bodies[compiler]


def _rewound(value: Any) -> Any:
    """A tile passed to a nested vector function starts with no `post_update` steps."""
    return replace(value, cursors={}) if type(value) is Pointer else value


def _snapshot(value: Any, tiles: list[Tile]) -> Any:
    """An argument as it is now, since the body runs later. Tiles are added to `tiles`."""
    value = settled(value)
    if isinstance(value, Tile):
        require(value.space is Space.UB, f"a vector function takes Vec tiles, not a {value}")
        tiles.append(value := value.stored())
        return Pointer(value.address, value.dtype, value.shape[-1], value.view(value.shape).span)
    require(
        not isinstance(value, GlobalTensor | TileGroup),
        "a vector function takes tiles and numbers; load a tensor, or pick a group's tile, first",
    )
    if isinstance(value, int | float | DType):
        return value
    if isinstance(value, tuple | list):
        return tuple(_snapshot(item, tiles) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{name: _snapshot(x, tiles) for name, x in vars(value).items()})
    return deepcopy(value)
