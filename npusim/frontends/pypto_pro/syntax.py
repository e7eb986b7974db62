"""The Python that the vendor's parser refuses, found by reading a kernel and all that it calls.

That parser works out any constant expression as Python would, so most rules hold only for values
that are known at run time. A value counts as one only if it is certain to be.
"""

import ast
import builtins
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from npusim.frontends.pypto_pro.compiling import Compiler, is_inlined, parse
from npusim.frontends.pypto_pro.namespace import NAMES, refuse_unknown
from npusim.frontends.pypto_pro.parameters import Dimension
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, UnsupportedError

_STATEMENTS: dict[type[ast.AST], str] = {
    ast.Assert: "`assert`; use pl.pto_assert",
    ast.Try: "`try`",
    ast.Raise: "`raise`; use pl.pto_assert or pl.trap",
    ast.FunctionDef: "a nested `def`; define the function outside the kernel",
    ast.ClassDef: "a `class`; use pl.struct",
    ast.Import: "an `import`; move it outside the kernel",
    ast.ImportFrom: "an `import`; move it outside the kernel",
    ast.Global: "`global`; pass results through a tensor",
    ast.Nonlocal: "`nonlocal`; pass results through a tensor",
    ast.Delete: "`del`",
    ast.Match: "`match`; use `if`",
    ast.Yield: "`yield`",
    ast.YieldFrom: "`yield`",
}
_OF_CONSTANTS_ONLY: dict[type[ast.AST], str] = {
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
        "a comprehension over run-time values; use a loop over pl.range",
    ),
    ast.Dict: "a dict of run-time values; use pl.make_tuple",
    ast.Set: "a set of run-time values; use a tuple",
    ast.JoinedStr: "an f-string of run-time values; give them to pl.printf",
    ast.NamedExpr: "`:=` on a run-time value; assign it on a line of its own",
    ast.Starred: "`*` before run-time values; list them",
}
# The arguments that must be known as the kernel is compiled. Those that may be given by position
# come first, in their places.
_CONSTANT_ARGUMENTS = {
    "TileType": "shape dtype target_memory valid_shape layout fractal pad compact",
    "make_tile": "- addr size",
    "make_tile_group": "- addrs mutex_ids depth fwd_ids bwd_ids",
    **dict.fromkeys(("load", "load_tile", "store", "store_tile"), "- - - order"),
    "constexpr": "condition",
    "const": "value",
    "struct_array": "size",
    "gathermask": "- - pattern_mode",
    "mrgsort": "- - block_len",
    "mrgsort2": "- - - - - - exhausted",
    "simt.launch": "- threads",
}
_CUBE_ONLY = ("system.bar_m", "system.bar_mte1", "system.bar_fix")
_GIVING_RUN_TIME = ("get_block_", "get_subblock_idx", "getval", "get_spr", "simt.")
_BUILTINS = "abs bool float int isinstance len list max min range round sum tuple type"
_MISSING = object()


@dataclass
class Reading:
    faults: dict[str, None] = field(default_factory=dict)
    # Each call of a `pl.pipeline.stage`, in order: the function and its kind of section.
    stages: list[tuple[Callable[..., Any], str]] = field(default_factory=list)
    uses_language: bool = False


def read_kernel(
    compiler: Compiler,
    function: Callable[..., Any],
    captured: Mapping[str, Any],
    annotations: Mapping[str, Any],
) -> Reading:
    """Refuses the kernel with all its faults at once."""
    reader = _Reader(compiler, [function], "kernel", set(annotations), "", captured)
    reader.shapes = {name: getattr(kind, "shape", ()) for name, kind in annotations.items()}
    for parameter in reader.tree.args.args:
        if parameter.annotation is None:
            reader.refuse(parameter, f"the parameter '{parameter.arg}' without a type; annotate it")
    if faults := reader.read().faults:
        raise ParserSyntaxError("\n".join(faults))
    return reader.reading


class _Reader(ast.NodeVisitor):
    """Reads one call of the last function of `stack`. `run_time` holds names."""

    def __init__(
        self,
        compiler: Compiler,
        stack: Sequence[Callable[..., Any]],
        role: str,
        run_time: set[str],
        section: str,
        captured: Mapping[str, Any] | None = None,
    ) -> None:
        self.tree, self.reading = parse(stack[-1]), Reading()
        self.shapes: Mapping[str, Sequence[Any]] = {}
        self._compiler, self._stack, self._role = compiler, stack, role
        self._run_time, self._section = run_time, section
        self._ops = {id(value): name for name, value in NAMES.items()}
        code = stack[-1].__code__
        outer = vars(builtins) | compiler.names(stack[-1], captured)
        own = {*code.co_varnames, *code.co_cellvars}
        self._outer = {name: value for name, value in outer.items() if name not in own}
        self._conditions: set[ast.AST] = set()

    def read(self) -> Reading:
        self._visit_all(self.tree.body)
        return self.reading

    def refuse(self, node: Any, what: str) -> None:
        self.reading.faults[f"{self._place(node)}: a kernel cannot hold {what}"] = None

    def _place(self, node: Any) -> str:
        return f"{self._stack[-1].__code__.co_filename}:{node.lineno}"

    def _visit_all(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self.visit(node)

    def visit(self, node: ast.AST) -> None:
        if type(node) in _STATEMENTS:
            self.refuse(node, _STATEMENTS[type(node)])
        elif type(node) not in _OF_CONSTANTS_ONLY:
            super().visit(node)
        elif self._is_run_time(node):
            self.refuse(node, _OF_CONSTANTS_ONLY[type(node)])

    def _outer_value(self, node: ast.expr) -> Any:
        """What a name such as `helper` or `pl.load` stands for, if it comes from outside."""
        first, *rest = ast.unparse(node).split(".")
        if not all(map(str.isidentifier, rest)):
            return _MISSING
        try:
            value = reduce(getattr, rest, self._outer.get(first, _MISSING))
            refuse_unknown(value)
        except UnsupportedError as error:
            raise UnsupportedError(f"{self._place(node)}: {error}") from None
        except AttributeError:
            return _MISSING
        return value

    def _op(self, node: ast.AST) -> str:
        """The language's name for what `node` calls, if it has one."""
        is_call = isinstance(node, ast.Call)
        return self._ops.get(id(self._outer_value(node.func)), "") if is_call else ""  # type: ignore[attr-defined]

    def _is_run_time(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name):
                return name in self._run_time
            case ast.Subscript(ast.Attribute(ast.Name(id=name), "shape"), ast.Constant(int(axis))):
                return Dimension.DYNAMIC in self.shapes.get(name, ())[axis : axis + 1]
            case ast.Subscript(ast.Name(id=name), ast.Tuple(parts)) if name not in self._outer:
                return not any(isinstance(part, ast.Slice) for part in parts)
            case ast.Attribute(attr="shape" | "valid_shape" | "dtype") | ast.Lambda():
                return False
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return False
            case ast.BoolOp(values=values):
                return all(map(self._is_run_time, values))
            case ast.IfExp(test, body, orelse):
                return self._is_run_time(test) or all(map(self._is_run_time, (body, orelse)))
            case ast.Call(func=callee) if ast.unparse(callee).split(".")[-1] not in ("min", "max"):
                return self._op(node).startswith(_GIVING_RUN_TIME)
        return any(map(self._is_run_time, ast.iter_child_nodes(node)))

    def _holds_run_time(self, value: ast.expr) -> bool:
        """Whether a name for `value` is a run-time one. A tuple's constants can be picked out."""
        if isinstance(value, ast.Tuple | ast.List):
            return bool(value.elts) and all(map(self._holds_run_time, value.elts))
        return self._is_run_time(value)

    def _bind(self, target: ast.expr, is_run_time: bool) -> None:
        if isinstance(target, ast.Name):
            (self._run_time.add if is_run_time else self._run_time.discard)(target.id)
        for part in target.elts if isinstance(target, ast.Tuple | ast.List) else ():
            self._bind(part, is_run_time)

    def visit_Name(self, node: ast.Name | ast.Attribute) -> None:
        if self._outer_value(node) is _MISSING:
            self.generic_visit(node)

    visit_Attribute = visit_Name

    def visit_Assign(self, node: ast.Assign) -> None:
        if len(node.targets) > 1:
            self.refuse(node, "a chained assignment; assign each name on its own line")
        if not all(isinstance(part, ast.Name) for part in getattr(node.targets[0], "elts", ())):
            self.refuse(node, "unpacking into anything but names; assign each on its own line")
        self.generic_visit(node)
        self._bind(node.targets[0], self._holds_run_time(node.value))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            return self.refuse(node, "an annotation without a value; assign one")
        self.visit(node.value)
        self._bind(node.target, self._holds_run_time(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        value = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
        self.visit_Assign(ast.Assign([node.target], value))

    def visit_BinOp(self, node: ast.BinOp) -> None:
        if isinstance(node.op, ast.Pow) and self._is_run_time(node):
            self.refuse(node, "`**` on a run-time value; multiply or shift")
        if isinstance(node.op, ast.MatMult) and self._is_run_time(node):
            self.refuse(node, "`@`; use pl.matmul")
        self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> None:
        if len(node.ops) > 1 and self._is_run_time(node):
            self.refuse(node, "a chained comparison; join two with `and`")
        self.generic_visit(node)

    def visit_Return(self, node: ast.Return) -> None:
        if self._role == "vector":
            self.refuse(node, "`return` in a vector function; write the result to a tile")
        elif self._role == "kernel" and ast.unparse(node) not in ("return", "return None"):
            self.refuse(node, "a `return` of a value; store the result to a tensor")
        self.generic_visit(node)

    def _branches(self, node: ast.If | ast.IfExp) -> list[Any]:
        """Those that are compiled. A constant condition drops the other unchecked."""
        self._conditions.add(test := node.test)
        self.visit(test)
        if isinstance(test, ast.Call) and self._op(test) == "constexpr" and test.args:
            test = test.args[0]
        parts = list(ast.walk(test))
        names = {part.id for part in parts if isinstance(part, ast.Name)}
        if not names <= self._outer.keys() or any(isinstance(part, ast.Call) for part in parts):
            return [node.body, node.orelse]
        try:
            holds = bool(eval(ast.unparse(test), {name: self._outer[name] for name in names}))
        except Exception:
            # The run reports it, at its line.
            return []
        return [node.body if holds else node.orelse]

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self._visit_all(self._branches(node))

    def visit_If(self, node: ast.If) -> None:
        before, after = self._run_time, []
        join = set.union if self._is_run_time(node.test) else set.intersection
        for branch in self._branches(node):
            self._run_time = set(before)
            self._visit_all(branch)
            after.append(self._run_time)
        self._run_time = join(*after or [before])

    def visit_While(self, node: ast.While | ast.For) -> None:
        # A counter differs from one iteration to the next.
        for part in ast.walk(node):
            match part:
                case ast.AugAssign(target=target):
                    self._bind(target, True)
                case ast.Assign([target], ast.BinOp(left)) if ast.unparse(left) == ast.unparse(
                    target
                ):
                    self._bind(target, True)
        self.generic_visit(node)

    def visit_For(self, node: ast.For) -> None:
        if self._op(node.iter) != "range":
            self.refuse(node, f"a `for` over `{ast.unparse(node.iter)}`; use pl.range(...)")
            node.iter = ast.Constant(None)
        elif not isinstance(node.target, ast.Name):
            self.refuse(node, "a `for` with anything but one name as its target")
        self._bind(node.target, True)
        self.visit_While(node)

    def visit_With(self, node: ast.With) -> None:
        if len(node.items) > 1:
            self.refuse(node, "a `with` of several sections; give each its own")
        outer, self._section = self._section, self._op(node.items[0].context_expr)
        self.generic_visit(node)
        self._section = outer

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        callee, name = self._outer_value(node.func), ast.unparse(node.func)
        values = [*node.args, *(keyword.value for keyword in node.keywords)]
        if op := self._op(node):
            self._check_op(node, op)
        elif name.startswith("vf.") or self._outer.get(name.split(".")[0]) is NAMES["Vf"]:
            self.reading.uses_language = True
        elif is_inlined(function := getattr(callee, "source_function", callee)):
            self._read_helper(node, function, getattr(callee, "role", "helper"))
        elif callee is min or callee is max:
            if len(values) != 2 and any(map(self._is_run_time, values)):
                self.refuse(node, f"{name}() of run-time values, other than of two; nest the calls")
        elif callee is getattr(builtins, name, None) and name not in _BUILTINS.split():
            self.refuse(node, f"a call of {name}(){'; use pl.printf' * (name == 'print')}")
        elif callee is not _MISSING and ".Vf." not in name and any(map(self._is_run_time, values)):
            self.refuse(node, f"a call of {name}() on run-time values; use operators and pl.*")

    def _check_op(self, node: ast.Call, op: str) -> None:
        self.reading.uses_language |= op != "TileType"
        names = _CONSTANT_ARGUMENTS.get(op, "").split()
        given = [*zip(names, node.args, strict=False), *((k.arg, k.value) for k in node.keywords)]
        for name, value in given:
            if name != "-" and name in names and self._is_run_time(value):
                self.refuse(node, f"a run-time value as the {name} of pl.{op}; give a constant")
        if op == "constexpr" and node not in self._conditions:
            self.refuse(node, "pl.constexpr anywhere but as the whole condition of an `if`")
        if op in _CUBE_ONLY and self._section == "section_vector":
            self.refuse(node, f"pl.{op} in a vector section, which lacks that pipe; remove it")
        if op == "simt.launch" and node.args:
            function = getattr(self._outer_value(node.args[0]), "source_function", None)
            if function and function not in self._stack:
                found = self._called(function, "simt", set(function.__code__.co_varnames))
                self.reading.faults |= found.faults

    def _called(self, function: Callable[..., Any], role: str, run_time: set[str]) -> Reading:
        stack = [*self._stack, function]
        return _Reader(self._compiler, stack, role, run_time, self._section).read()

    def _read_helper(self, node: ast.Call, function: Callable[..., Any], role: str) -> None:
        name, own = function.__name__, self.reading
        if function in self._stack:
            return self.refuse(node, f"a recursive call of {name}; use a loop")
        pairs = zip(function.__code__.co_varnames, node.args, strict=False)
        run_time = {parameter for parameter, value in pairs if self._holds_run_time(value)}
        found = self._called(function, role, run_time)
        values = [*node.args, *(keyword.value for keyword in node.keywords)]
        if role == "helper" and not (found.uses_language or any(map(self._is_run_time, values))):
            # Python works out a helper of constants, whatever it holds.
            return
        if node.keywords:
            self.refuse(node, f"keyword arguments to {name}; pass them by position")
        if not isinstance(node.func, ast.Name):
            self.refuse(node, f"a call of {ast.unparse(node.func)}; call {name} by a bare name")
        if self._role == "vector" and role != "vector":
            self.refuse(node, f"a vector function's call of {name}; mark it @pl.vector_function")
        own.faults |= found.faults
        own.stages += [(function, self._section)] if role == "stage" else found.stages
        own.uses_language |= found.uses_language
