"""Turning a kernel's source into Python that has the language's meaning."""

import ast
from collections import Counter
from typing import Any, ClassVar

_RUN_TIME_OPERATORS: dict[type[ast.AST], str] = {
    ast.Div: "__true_divide__",
    ast.FloorDiv: "__divide__",
    ast.Mod: "__remainder__",
}


def call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class Rewriter(ast.NodeTransformer):
    """Rewrites one function. The names in double underscores come from `Compiler`."""

    def __init__(self, function: ast.FunctionDef, filename: str) -> None:
        self._function, self._filename = function, filename
        self._variables = _variables(function)

    def rewritten(self) -> ast.FunctionDef:
        function = self._function
        function.decorator_list, function.returns = [], None
        # The original function has these, already evaluated.
        function.args.defaults = []
        function.args.kw_defaults = [None] * len(function.args.kw_defaults)
        for argument in ast.walk(function.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        self.generic_visit(function)
        return ast.fix_missing_locations(function)

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        return ast.copy_location(result, node) if isinstance(result, ast.AST) else result

    def visit_With(self, node: ast.With) -> ast.AST:
        # A `with` cannot skip its body, and a core skips the sections of the other kind.
        self.generic_visit(node)
        return ast.If(
            call("__section__", *(item.context_expr for item in node.items)), node.body, []
        )

    def visit_For(self, node: ast.For) -> ast.AST:
        # The closure of a lambda lets a trace read and set the variables that the loop carries.
        names = sorted(_read_first(node.body, _names(node.target, ast.Store)))
        carried = ast.parse(f"lambda: [{', '.join(names)}]", mode="eval").body
        for part in ast.walk(carried):
            ast.copy_location(part, node.iter)
        self.generic_visit(node)
        node.iter = ast.copy_location(call("__loop__", node.iter, carried), node.iter)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        if node.orelse:
            return node
        leave = ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Break()], [])
        turns = call("__turns__", ast.Constant(f"{self._filename}:{node.lineno}"))
        return ast.For(ast.Name("__turn__", ast.Store()), turns, [leave, *node.body], [])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return ast.Pass()
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target = node.targets[0]
        if isinstance(target, ast.Name) and target.id in self._variables:
            node.value = self._literal(node.value)
        return self.generic_visit(node)

    def _literal(self, node: ast.expr) -> ast.expr:
        """A constant that may be a float, marked as entering run-time arithmetic."""
        may_be_float = any(
            isinstance(part, ast.Div) or type(getattr(part, "value", None)) is float
            for part in ast.walk(node)
        )
        if may_be_float and _is_constant(node, self._variables):
            return ast.copy_location(call("__literal__", node), node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if node.args and ast.unparse(node.func).rpartition(".")[2] == "pto_assert":
            node.keywords.append(ast.keyword("_text", ast.Constant(ast.unparse(node.args[0]))))
        self.generic_visit(node)
        node.func = ast.copy_location(call("__inline__", node.func), node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        is_constant = _is_constant(node, self._variables)
        self.generic_visit(node)
        return node if is_constant else ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), node))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if _is_constant(node, self._variables):
            return self.generic_visit(node)
        node.left, node.right = self._literal(node.left), self._literal(node.right)
        name = _RUN_TIME_OPERATORS.get(type(node.op))
        self.generic_visit(node)
        return call(name, node.left, node.right) if name else node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if type(node.op) not in _RUN_TIME_OPERATORS:
            node.value = self._literal(node.value)
            return self.generic_visit(node)
        return self.visit(self.spelled_out(node))

    @staticmethod
    def spelled_out(node: ast.AugAssign) -> ast.Assign:
        before = ast.parse(ast.unparse(node.target), mode="eval").body
        for part in ast.walk(before):
            ast.copy_location(part, node)
        value = ast.copy_location(ast.BinOp(before, node.op, node.value), node)
        return ast.copy_location(ast.Assign([node.target], value), node)


class PipelineRewriter(Rewriter):
    """Lets the stages that lag finish after the outermost loop around them."""

    stage_names: ClassVar[set[str]]
    _is_in_loop = False

    def visit_For(self, node: ast.For) -> Any:
        if self._is_in_loop or not _names(node, ast.Load) & self.stage_names:
            return super().visit_For(node)
        self._is_in_loop = True
        loop = super().visit_For(node)
        self._is_in_loop = False
        return [loop, ast.copy_location(ast.Expr(call("__drain__")), node)]


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, use)}


def _read_first(statements: list[ast.stmt], assigned: set[str]) -> set[str]:
    """The names that may be read before they are assigned. `assigned` gains those that must be."""
    found: set[str] = set()
    for node in statements:
        if isinstance(node, ast.If | ast.For):
            found |= (
                _names(node.test if isinstance(node, ast.If) else node.iter, ast.Load) - assigned
            )
            inside = assigned | (
                _names(node.target, ast.Store) if isinstance(node, ast.For) else set()
            )
            otherwise = set(assigned)
            found |= _read_first(node.body, inside) | _read_first(node.orelse, otherwise)
            assigned |= inside & otherwise
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            found |= _names(node, ast.Load) - assigned
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            assigned |= {name for target in targets for name in _names(target, ast.Store)}
        elif isinstance(node, ast.With):
            found |= _read_first(node.body, set(assigned))
            found |= {name for item in node.items for name in _names(item, ast.Load)} - assigned
        else:
            found |= (_names(node, ast.Load) | _names(node, ast.Store)) - assigned
    return found


def _variables(function: ast.FunctionDef) -> set[str]:
    """The local names whose values are known only at run time."""
    stores = Counter(
        node.id
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    variables = {*stores, *(a.arg for a in ast.walk(function.args) if isinstance(a, ast.arg))}
    assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
    for node in sorted(assignments, key=lambda node: node.lineno):
        target = node.targets[0]
        is_once = isinstance(target, ast.Name) and stores[target.id] == 1
        if is_once and _is_constant(node.value, variables):
            variables.discard(ast.unparse(target))
    return variables


def _is_constant(node: ast.AST, variables: set[str]) -> bool:
    return not any(
        isinstance(part, ast.Call) or (isinstance(part, ast.Name) and part.id in variables)
        for part in ast.walk(node)
    )
