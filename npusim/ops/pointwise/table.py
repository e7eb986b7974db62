"""The table of elementwise ops, and the registration of each form that an entry gives."""

from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any

from npusim.base.tensor import Number, Scalar, Tensor
from npusim.kernels.builder import Plan
from npusim.ops import checks
from npusim.ops.pointwise.entry import Entry, chosen
from npusim.ops.pointwise.lists import plan_lists
from npusim.ops.pointwise.rules import Rule
from npusim.ops.pointwise.single import plan_single
from npusim.ops.registry import all_ops, op

_ENTRIES: list[Entry] = []
_Planner = Callable[[Plan, Entry, Mapping[str, Any]], Any]


def define(
    names: str,
    kernel: str,
    aten: str,
    function: Callable[..., Any],
    instructions: str,
    rule: Rule,
    *,
    when: tuple[str, str] | None = None,
    foreach: bool = False,
    single: bool = True,
) -> None:
    """Add an op.

    `names` is its name without "aclnn", then any other for the form with a number: "Mul Muls"
    gives aclnnMul, aclnnMuls and their `aclnnInplace` forms. `kernel` is the profiler's type, and
    `aten` lists the PyTorch ops that it answers to.

    `function` is NumPy. Its parameters are named as in the aten schema: the positional ones are
    operands (tensors or numbers), and the keyword-only ones are numbers. `instructions` is as in
    `Formula`. Entries that share a name are told apart by `when`, an argument and its value.
    `foreach` adds `aclnnForeach` + name, over lists. Turn `single` off for an op whose form for
    single tensors has a planner of its own.
    """
    own, answers = tuple(names.split()), tuple(aten.split())
    entry = Entry(own, kernel, answers, function, instructions, rule, when, foreach, single)
    _ENTRIES.append(entry)
    variants = [other for other in _ENTRIES if other.names == entry.names]
    operand, number = Tensor | Scalar | Number, Scalar | Number
    for name in entry.names if single else ():
        _register(f"aclnn{name}", plan_single, variants, operand, number, Tensor | None)
        if entry.operands[0] == "self":
            _register(f"aclnnInplace{name}", _plan_in_place, variants, operand, number, None)
    if foreach:
        items, numbers = Sequence[Tensor | Number] | operand, Sequence[Number] | Number
        name = f"aclnnForeach{entry.names[0]}"
        _register(name, plan_lists, variants, items, numbers, Sequence[Tensor] | None)


def entries() -> list[Entry]:
    all_ops()
    return _ENTRIES


def _plan_in_place(plan: Plan, entry: Entry, arguments: Mapping[str, Any]) -> Tensor:
    checks.require_tensors(self=arguments["self"])
    return plan_single(plan, entry, {**arguments, "out": arguments["self"]})


def _register(
    name: str, plan_entry: _Planner, variants: list[Entry], operand: Any, number: Any, out: Any
) -> None:
    """The last three are annotations, which tell the workload reader how to read each argument."""

    def planner(plan: Plan, /, **arguments: Any) -> Any:
        return plan_entry(plan, chosen(variants, arguments), arguments)

    entry = variants[0]
    rows = [
        *((key, Parameter.empty, operand) for key in ("plan", *entry.operands)),
        *((key, default, number) for key, default in entry.settings.items()),
        *([(*entry.when, str)] if entry.when else []),
        *([("out", None, out)] if out else []),
    ]
    planner.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter(k, Parameter.POSITIONAL_OR_KEYWORD, default=d, annotation=a) for k, d, a in rows]
    )
    op(name)(planner)
