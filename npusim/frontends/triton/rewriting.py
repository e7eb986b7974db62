"""Gives a kernel's Python the meaning that Triton's compiler gives it, where the two differ."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from types import FunctionType
from typing import Any

_HELPERS = "_npusim"
_BUILTINS = ("min", "max", "print")


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    helper = ast.Attribute(ast.Name(_HELPERS, ast.Load()), name, ast.Load())
    return ast.Call(helper, list(arguments), [])


def _later(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Assign():
                node.value = ast.copy_location(_call("assigned", node.value), node.value)
            case ast.If() | ast.IfExp():
                node.test = ast.copy_location(_call("truth", node.test), node.test)
            case ast.For(iter=ast.Call(func=ast.Name("range")) as call):
                call.func = _call("loop").func
            case ast.While():
                turns = ast.copy_location(_call("turns", _later(node.test)), node.test)
                loop = ast.For(ast.Name(f"{_HELPERS}_turn", ast.Store()), turns, node.body, [])
                return ast.copy_location(loop, node)
            case ast.BoolOp():
                name = "both" if isinstance(node.op, ast.And) else "either"
                return ast.copy_location(_call(name, *map(_later, node.values)), node)
            case ast.UnaryOp(op=ast.Not()):
                return ast.copy_location(_call("negated", node.operand), node)
        return node


def rewritten(function: FunctionType, helpers: Any, is_users: bool) -> Callable[..., Any]:
    """The function, calling `helpers` for its control flow. It keeps its lines and globals."""
    lines, first_line = inspect.getsourcelines(function)
    text = textwrap.dedent("".join(lines))
    # A string with lines at the margin keeps the rest indented.
    is_indented = text[0].isspace()
    tree = ast.parse(f"if 1:\n{text}" if is_indented else text)
    ast.increment_lineno(tree, first_line - 1 - is_indented)
    definition = next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    definition.decorator_list, definition.returns, definition.args.defaults = [], None, []
    for argument in definition.args.args:
        argument.annotation = None
    _Rewriter().visit(definition)
    if is_users:
        definition.body.insert(0, ast.Expr(_call("enter")))
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    names = {
        n: getattr(helpers, f"builtin_{n}") for n in _BUILTINS if n not in function.__globals__
    }
    names |= {_HELPERS: helpers} | {name: cell.cell_contents for name, cell in cells}
    # Under its own name it would hide the global through which it may be called.
    name, definition.name = definition.name, f"{_HELPERS}_function"
    module = ast.parse(f"def make({', '.join(names)}): return {definition.name}")
    assert isinstance(module.body[0], ast.FunctionDef)
    module.body[0].body.insert(0, definition)
    scope: dict[str, Any] = {}
    code = compile(ast.fix_missing_locations(module), function.__code__.co_filename, "exec")
    exec(code, function.__globals__, scope)
    result: FunctionType = scope["make"](**names)
    result.__code__ = result.__code__.replace(co_name=name, co_qualname=name)
    result.__qualname__, result.__defaults__ = name, function.__defaults__
    return result
