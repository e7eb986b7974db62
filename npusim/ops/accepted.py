"""The dtypes and ranks that a product takes for each argument. Every call is checked here."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.errors import PARAM_INVALID, UnsupportedError
from npusim.base.tensor import Tensor
from npusim.base.yamlfile import read_yaml
from npusim.ops.call_plan import Plan
from npusim.ops.checks import MAX_RANK
from npusim.product import Product
from npusim.product.names import CONFIGS

# The host link carries bytes, and the other two have checks and statuses from their host code.
_UNCHECKED = ("Memcpy", "ELEWISE_", "aclnnForeachAddcdivScalar")
# One combination of dtypes: for each group of arguments, those that its members may share.
_Choice = dict[str, str]


class _Rule(NamedTuple):
    dtypes: frozenset[DType] = frozenset(dt.DTYPES.values())
    least_rank: int = 0
    most_rank: int = MAX_RANK


def require_accepted(plan: Plan, op: str, arguments: Mapping[str, Any]) -> None:
    """Refuse what the vendor's page for `op` does not give, and any dtype the product lacks."""
    if op.startswith(_UNCHECKED):
        return
    product, short = plan.product, op.removeprefix("aclnn")
    dtypes: dict[str, DType] = {}
    for name, value in arguments.items():
        # That of aclnnQuantize may be a format such as int4, which the op checks itself.
        if name == "dtype" and value is not None and op != "aclnnQuantize":
            dtypes[name] = dt.dtype_of(value)
            require_taken(product, op, name, dtypes[name])
        for place, tensor in _tensors(name, value):
            dtypes[name] = tensor.dtype
            rule = _rule(product.library.arguments, short, name)
            _require_dtype(product, place, tensor.dtype, rule)
            # A generic op has no page to give its ranks.
            if op != "Generic":
                _require_rank(place, tensor.ndim, rule)
    if choices := combinations(product.library.arguments).get(short):
        _require_combination(product, dtypes, choices)
    if short.removeprefix("Inplace") in _unlisted(product.library.arguments):
        plan.note(f"The vendor's page for {op} does not list {product.name}, which may refuse it.")


def require_taken(product: Product, op: str, name: str, dtype: DType) -> None:
    """Refuse a dtype that the page for `op` does not give for this argument."""
    rule = _rule(product.library.arguments, op.removeprefix("aclnn"), name)
    _require_dtype(product, name, dtype, rule)


def _require_combination(product: Product, given: dict[str, DType], choices: list[_Choice]) -> None:
    def fits(names: str, text: str) -> bool:
        found = {given[name] for name in names.split() if name in given}
        return len(found) <= 1 and found <= {*_dtypes(text.split())}

    def described(names: str, text: str) -> str:
        taken = " or ".join(each.name for each in _dtypes(text.split()) if _has(product, each))
        return f"{' = '.join(names.split())}: {taken}" if taken else ""

    if not any(all(starmap(fits, choice.items())) for choice in choices):
        named = {name for choice in choices for names in choice for name in names.split()}
        found = ", ".join(f"{name} is {dtype}" for name, dtype in given.items() if name in named)
        parts = (list(starmap(described, choice.items())) for choice in choices)
        listed = ", or ".join(f"({'; '.join(each)})" for each in parts if all(each))
        raise UnsupportedError(f"{found}; on {product.name} use {listed}", PARAM_INVALID)


def _tensors(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, list | tuple):
        yield from ((f"{name}[{i}]", t) for i, t in enumerate(value) if isinstance(t, Tensor))


def _has(product: Product, dtype: DType) -> bool:
    return dtype in product.dtypes or dtype in dt.WIDE_UNSIGNED or product.multiplies(dtype)


def _require_dtype(product: Product, name: str, dtype: DType, rule: _Rule) -> None:
    if dtype not in rule.dtypes or not _has(product, dtype):
        taken = [n for n, each in dt.DTYPES.items() if each in rule.dtypes and _has(product, each)]
        cause = f"{name} is {dtype}; on {product.name} use one of {', '.join(taken)}"
        raise UnsupportedError(cause, PARAM_INVALID)


def _require_rank(name: str, rank: int, rule: _Rule) -> None:
    if not rule.least_rank <= rank <= rule.most_rank:
        is_over = rank > rule.most_rank
        limit = f"most is {rule.most_rank}" if is_over else f"least is {rule.least_rank}"
        raise UnsupportedError(f"{name} has {rank} dimensions; the {limit}", PARAM_INVALID)


@cache
def _table() -> Any:
    return read_yaml(CONFIGS / "library" / "arguments.yaml").data


@cache
def _unlisted(column: str) -> frozenset[str]:
    return frozenset(_table()["unlisted"].get(column, "").split())


@cache
def entries(column: str) -> dict[str, dict[str, str]]:
    """The table for one value of `library.arguments`: by op, then by argument."""
    found: dict[str, dict[str, str]] = {}
    for columns, section in _table()["products"].items():
        for ops, entry in section.items() if column in columns.split() else ():
            for names, text in ({"rest": entry} if isinstance(entry, str) else entry).items():
                for op in ops.split():
                    found.setdefault(op, {}).update(dict.fromkeys(names.split(), text))
    return found


@cache
def combinations(column: str) -> dict[str, list[_Choice]]:
    return {
        op: choices
        for columns, section in _table()["combinations"].items()
        if column in columns.split()
        for ops, choices in section.items()
        for op in ops.split()
    }


@cache
def _rule(column: str, op: str, name: str) -> _Rule:
    table = entries(column)
    if op.startswith("Inplace") and op not in table:
        plain = op.removeprefix("Inplace")
        rule, out = _rule(column, plain, name), _rule(column, plain, "out")
        return rule._replace(dtypes=rule.dtypes & out.dtypes) if name == "self" else rule
    entry = table.get(op, {})
    words = entry.get(name, entry.get("rest", "any")).split()
    ranks = map(int, words.pop().split("-")) if "-" in words[-1] else ()
    return _Rule(frozenset(_dtypes(words)), *ranks)


def _dtypes(words: list[str]) -> Iterator[DType]:
    sets = _table()["sets"]
    for word in words:
        yield from _dtypes(sets[word].split()) if word in sets else [dt.DTYPES[word]]
