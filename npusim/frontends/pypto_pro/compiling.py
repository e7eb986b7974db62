"""Kernels and the functions that they call, recompiled with their own files and line numbers."""

import ast
import inspect
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial, reduce
from types import FunctionType
from typing import Any, Protocol, TypeVar

from npusim.base.runaway import turns
from npusim.frontends.pypto_pro import scalars
from npusim.frontends.pypto_pro.namespace import NAMES, refuse_unknown
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from npusim.frontends.pypto_pro.rewriting import Rewriter
from npusim.frontends.pypto_pro.tracing.indices import settled

_Function = Callable[..., Any]
# Present in the globals of every recompiled function, which marks its frames as the user's.
COMPILER = "__compiler__"
_LIBRARY = sysconfig.get_path("stdlib")
_SITE = sysconfig.get_path("purelib")
_MOST_WATCHED_TURNS = 4000
_F = TypeVar("_F", bound=_Function)
_PURE_BUILTINS = bool, divmod, float, int, isinstance, len, list, range, round, sum, tuple
_TAKING_INDICES = {id(abs), id(max), id(min)}


class Watcher(Protocol):
    """Follows a body that is run once, to stand for many runs."""

    def loop(self, values: Iterable[Any], carried: FunctionType) -> Iterable[Any]: ...

    def must_run(self, cause: str) -> None: ...


WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def takes_indices(function: _F) -> _F:
    """Mark a function of the language that a traced body may give its indices to as they are."""
    _TAKING_INDICES.add(id(function))
    return function


def _loop(values: Iterable[Any], carried: FunctionType) -> Iterable[Any]:
    watcher = WATCHER.get()
    return values if watcher is None else watcher.loop(values, carried)


def _turns(source: str) -> Iterator[None]:
    for done, _ in enumerate(turns(source)):
        if done == _MOST_WATCHED_TURNS and (watcher := WATCHER.get()):
            watcher.must_run("is a long `while` loop")
        yield


def _is_pure(callee: Any) -> bool:
    """Whether a call does nothing that a trace would miss."""
    owners = getattr(callee, "func", callee), type(callee)
    packages = {str(getattr(owner, "__module__", "")).partition(".")[0] for owner in owners}
    return bool(packages & {"npusim", "math"}) or any(callee is each for each in _PURE_BUILTINS)


def outer_names(function: _Function) -> dict[str, Any]:
    """What a function sees of the scopes that it is nested in, as they are now."""
    names = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            names[name] = cell.cell_contents
    return names


@lru_cache(maxsize=256)
def _source(function: _Function) -> tuple[list[str], int]:
    try:
        return inspect.getsourcelines(function.__code__)
    except OSError:
        raise ParserSyntaxError(
            f"the source of {function.__name__} cannot be read; define it in a file or a notebook"
        ) from None


def parse(function: _Function) -> ast.FunctionDef:
    lines, first = _source(function)
    # Unlike dedenting, a wrapping block copes with strings that reach the margin.
    is_indented = lines[0][0].isspace()
    tree = ast.parse("if 1:\n" * is_indented + "".join(lines))
    ast.increment_lineno(tree, first - 1 - is_indented)
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


class Compiler:
    """One variant of a kernel. `constants` are the bare names of its tiling key and datatypes."""

    def __init__(self, constants: Mapping[str, Any]) -> None:
        self._constants = constants
        self._compiled: dict[object, _Function] = {}

    def compile(
        self,
        function: _Function,
        captured: Mapping[str, Any] | None = None,
        rewriter: type[Rewriter] = Rewriter,
        extra_names: Mapping[str, Any] | None = None,
    ) -> _Function:
        if function not in self._compiled:
            filename = function.__code__.co_filename
            tree = rewriter(parse(function), filename).rewritten()
            module = compile(ast.Module([tree], []), filename, "exec", dont_inherit=True)
            code = next(constant for constant in module.co_consts if inspect.iscode(constant))
            names = self.names(function, captured) | dict(extra_names or {})
            compiled = FunctionType(code, names, function.__name__, function.__defaults__)
            compiled.__kwdefaults__ = function.__kwdefaults__
            self._compiled[function] = compiled
        return self._compiled[function]

    def sections(self, function: _Function, captured: Mapping[str, Any]) -> set[str]:
        """The kinds of section in a kernel and in all that it may call."""
        kinds, seen = set(), {function}
        pending = [(function, self.names(function, captured))]
        while pending:
            for callee in _mentioned(*pending.pop()):
                kinds |= {kind for kind in ("vector", "cube") if callee is NAMES[f"section_{kind}"]}
                if is_inlined(callee) and callee not in seen:
                    seen.add(callee)
                    pending.append((callee, self.names(callee, None)))
        return kinds

    def _inline(self, callee: Any) -> Any:
        refuse_unknown(callee)
        callee = getattr(callee, "inlined", callee)
        if is_inlined(callee):
            body = self.compile(callee)
            return partial(NAMES["__stage__"], callee, body) if hasattr(callee, "role") else body
        if (watcher := WATCHER.get()) is None or id(callee) in _TAKING_INDICES:
            return callee
        if not _is_pure(callee):
            watcher.must_run("calls Python that is no part of the language")
        return lambda *args, **kwargs: callee(
            *settled(args), **{name: settled(value) for name, value in kwargs.items()}
        )

    def names(self, function: _Function, captured: Mapping[str, Any] | None) -> dict[str, Any]:
        return {
            **function.__globals__,
            **outer_names(function),
            **(captured or {}),
            **self._constants,
            COMPILER: self,
            "__inline__": self._inline,
            "__section__": NAMES["__section__"],
            "__drain__": NAMES["__drain__"],
            "__turns__": _turns,
            "__loop__": _loop,
            "__literal__": scalars.literal,
            "__true_divide__": scalars.true_divide,
            "__divide__": scalars.divide,
            "__remainder__": scalars.remainder,
        }


def is_inlined(callee: object) -> bool:
    """Whether a callee is the user's own function, and not ours or Python's."""
    if type(callee) is not FunctionType or callee.__name__ == "<lambda>":
        return False
    filename = callee.__code__.co_filename
    is_pythons = filename.startswith(_LIBRARY) and not filename.startswith(_SITE)
    package = callee.__globals__.get("__name__", "").partition(".")[0]
    return not is_pythons and package not in ("npusim", "numpy", "torch") and filename != "<string>"


def _mentioned(function: _Function, names: Mapping[str, Any]) -> Iterator[Any]:
    """The outer objects that a function names, such as `helper` or `pl.section_cube`."""
    for node in ast.walk(parse(function)):
        if isinstance(node, ast.Name | ast.Attribute):
            first, *rest = ast.unparse(node).split(".")
            if first in names and (not rest or inspect.ismodule(names[first])):
                value = reduce(lambda owner, name: getattr(owner, name, None), rest, names[first])
                yield getattr(value, "inlined", value) if callable(value) else None
