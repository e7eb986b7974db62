"""The table of elementwise kernels. An entry also names the ops that launch its kernel."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.list_tiler import foreach
from npusim.kernels.elementwise.vector_tiler import elementwise, on_aicpu
from npusim.kernels.spec import kernel

CHAIN_NOTE = "The vendor's instructions for this kernel are not published; a likely chain is timed."
_WITH_SCALAR = {
    **{"add": "adds", "sub": "adds", "mul": "muls"},
    **{"max": "maxs", "min": "maxs", "compare": "compares"},
}


class Rule(NamedTuple):
    # The kinds that the operands' common dtype may be of.
    kinds: str
    # Whether bool and integer operands become float32.
    lifts: bool = False
    gives_bool: bool = False
    # Whether the first operand alone decides the dtype.
    follows_first: bool = False
    # Whether a 0-d `other` is a factor or a divisor, which is not rounded to 16 bits first.
    scales: bool = False


ANY = Rule("bool int float complex")
NUMBERS = Rule("int float complex")
ORDERED = Rule("bool int float")
REALS = Rule("int float")
FLOATS = Rule("float")
BITS = Rule("bool int")
TO_FLOAT = ANY._replace(lifts=True)
REAL_TO_FLOAT = ORDERED._replace(lifts=True)
TO_BOOL = ANY._replace(gives_bool=True)
REAL_TO_BOOL = ORDERED._replace(gives_bool=True)
FIRST = ANY._replace(follows_first=True)
PRODUCT = ANY._replace(scales=True)
QUOTIENT = TO_FLOAT._replace(scales=True)
WHOLE_QUOTIENT = REALS._replace(scales=True)


@dataclass(eq=False)
class Form:
    """An op that launches an elementwise kernel.

    `names` is its name without "aclnn", then any other for the form with a number: "Mul Muls"
    gives aclnnMul, aclnnMuls and their `aclnnInplace` forms. `aten` lists the PyTorch ops that
    it answers to. `function` is NumPy, with the parameter names of the aten schema: positional
    ones are operands (tensors or numbers), and keyword-only ones are numbers.

    Forms that share a name are told apart by `when`, an argument and its value. `foreach` adds
    `aclnnForeach` + name, over lists. `single` is off if the op has a planner of its own.
    """

    names: str
    aten: str
    function: Callable[..., Any]
    rule: Rule
    when: tuple[str, str] | None = None
    foreach: bool = False
    single: bool = True
    kernel: str = ""

    @property
    def name(self) -> str:
        return self.names.split()[0]

    @cached_property
    def operands(self) -> tuple[str, ...]:
        parameters = inspect.signature(self.function).parameters.values()
        return tuple(p.name for p in parameters if p.kind is not p.KEYWORD_ONLY)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The keyword-only parameters, each with its default or `Parameter.empty`."""
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


FORMS: list[Form] = []


def on_any_unit(build: Builder, formula: Formula, inputs: Sequence[Tensor], *tiling: Any) -> None:
    """Run on the vector cores, with a rule and depths of buffers if given, or on the AI CPU."""
    product, out = build.product, build.out
    dtypes = {t.dtype for t in (*inputs, out)} - {dt.BOOL}
    listed = dtypes.intersection(product.dtypes)
    if dtypes.isdisjoint(dt.WIDE_UNSIGNED) and all(
        product.runs_on_core(build.name, dtype) for dtype in listed
    ):
        elementwise(build, formula, inputs, [out], *tiling)
        build.note(CHAIN_NOTE)
    else:
        on_aicpu(build, formula, inputs, [out])


def define(
    types: str,
    instructions: str,
    *forms: Form,
    tiler: Callable[..., None] = on_any_unit,
    lists: str | bool = False,
) -> None:
    """Declare a kernel by its profiler types and its instructions, as a `Formula` has them.

    A `tiler` gets that formula, the inputs and any attributes. `lists` declares the kernel over
    lists of tensors where no form does, and may give it other instructions.
    """
    name, is_binary = types.split()[0], any(len(form.operands) > 1 for form in forms)

    def build_single(build: Builder, *given: Tensor | None, **attributes: Any) -> None:
        inputs = [tensor for tensor in given if tensor]
        require(inputs or instructions, "no input is recorded")
        with_scalar = is_binary and sum(tensor.elements > 1 for tensor in inputs) < 2
        tiler(build, _formula(build.meaning, instructions, with_scalar), inputs, **attributes)

    kernel(types)(build_single)
    for form in forms:
        form.kernel = name
        FORMS.append(form)
    stem = next((form.name for form in forms if form.foreach), name if lists else "")
    if stem:
        define_lists(stem, lists if isinstance(lists, str) else instructions, is_binary)


def define_lists(stem: str, instructions: str, is_binary: bool = False) -> None:
    """Declare the Foreach kernels of an op, whose second operand may be a list or scalars."""

    def build_lists(build: Builder, *inputs: Tensor, lists: int) -> None:
        """The inputs are that many lists end to end, and then any tensors of one element."""
        length = len(build.outputs)
        members = [inputs[n * length : (n + 1) * length] for n in range(lists)]
        formula = _formula(no_values, instructions, is_binary and lists == 1)
        foreach(build, formula, members, build.outputs, inputs[lists * length :])
        build.note(CHAIN_NOTE)

    endings = ("List", "Scalar", "ScalarList", "ScalarAndTensor") if is_binary else ("",)
    names = (f"Foreach{stem}{ending}" for ending in endings)
    kernel(*(f"{name} {name}V2 {name}Inplace" for name in names))(build_lists)


def _formula(function: Callable[..., Any], instructions: str, with_scalar: bool) -> Formula:
    words = instructions.split()
    if with_scalar and words:
        words[0] = _WITH_SCALAR.get(words[0], words[0])
    # One or two instructions round as little in float16; longer chains need float32 and room.
    is_short = len(words) <= 2 and "*" not in instructions
    return Formula(function, " ".join(words), is_short, 0 if is_short else 2)
