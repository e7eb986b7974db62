"""The ops that the table of elementwise kernels names: plain, in place, and over lists."""

from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any

from npusim.base.errors import InputError, suggest
from npusim.base.tensor import Number, Scalar, Tensor
from npusim.kernels.elementwise.table import FORMS, Form
from npusim.kernels.spec import all_kernels
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.pointwise.lists import plan_lists
from npusim.ops.pointwise.single import plan_single
from npusim.ops.registry import op

__all__ = ["Form", "forms"]
_Planner = Callable[[Plan, Form, Mapping[str, Any]], Any]


def _register_form(form: Form) -> None:
    variants = [other for other in FORMS if other.names == form.names]
    operand, number = Tensor | Scalar | Number, Scalar | Number
    for name in form.names.split() if form.single else ():
        _register(f"aclnn{name}", plan_single, variants, operand, number, Tensor | None)
        if form.operands[0] == "self":
            _register(f"aclnnInplace{name}", _plan_in_place, variants, operand, number, None)
    if form.foreach:
        items, numbers = Sequence[Tensor | Number] | operand, Sequence[Number] | Number
        _register(
            f"aclnnForeach{form.name}",
            plan_lists,
            variants,
            items,
            numbers,
            Sequence[Tensor] | None,
        )


def forms() -> list[Form]:
    all_kernels()
    return FORMS


def _chosen(variants: Sequence[Form], arguments: Mapping[str, Any]) -> Form:
    """The variant of an op that the arguments ask for; the first, if they do not say."""
    first = variants[0]
    if first.when is None or first.when[0] not in arguments:
        return first
    option, value = first.when[0], arguments[first.when[0]]
    choices = {each.when[1]: each for each in variants if each.when}
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} cannot be {value!r}. {suggest(value, choices)}")
    return choices[value]


def _plan_in_place(plan: Plan, form: Form, arguments: Mapping[str, Any]) -> Tensor:
    checks.require_tensors(self=arguments["self"])
    return plan_single(plan, form, {**arguments, "out": arguments["self"]})


def _register(
    name: str, plan_form: _Planner, variants: list[Form], operand: Any, number: Any, out: Any
) -> None:
    """The last three are annotations, which tell the workload reader how to read each argument."""

    def planner(plan: Plan, /, **arguments: Any) -> Any:
        return plan_form(plan, _chosen(variants, arguments), arguments)

    form = variants[0]
    rows = [
        *((key, Parameter.empty, operand) for key in ("plan", *form.operands)),
        *((key, default, number) for key, default in form.settings.items()),
        *([(*form.when, str)] if form.when else []),
        *([("out", None, out)] if out else []),
    ]
    planner.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter(k, Parameter.POSITIONAL_OR_KEYWORD, default=d, annotation=a) for k, d, a in rows]
    )
    op(name)(planner)


for _form in forms():
    _register_form(_form)
