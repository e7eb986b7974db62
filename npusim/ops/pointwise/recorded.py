"""Elementwise kernels by the profiler's type, for timing alone: the operands are as recorded."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise import splits
from npusim.kernels.elementwise.list_tiler import foreach
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.ops import checks
from npusim.ops.pointwise.entry import CHAIN_NOTE, timed_formula
from npusim.ops.pointwise.table import entries

# Types that run the instructions of another.
_ALIKE = {
    **{"AddV2": "Add", "Adds": "Add", "BiasAdd": "Add", "Subs": "Sub", "Muls": "Mul"},
    **{"Div": "RealDiv", "Divs": "RealDiv", "GeluV2": "Gelu", "GeluGradV2": "GeluGrad"},
    **{"Silu": "Swish", "FastGelu": "Swish", "SwishGrad": "SiluGrad", "FastGeluGrad": "SiluGrad"},
    **{"Select": "SelectV2", "ClipByValue": "ClipByValueV2", "Softplus": "SoftplusV2"},
    **{"Selu": "Elu", "Relu6": "ClipByValueV2", "Power": "Pow", "AssignAdd": "Add"},
}
_UNTABLED = {
    "Cast": "",
    "Axpy": "axpy",
    "AxpyV2": "muls add",
    "Square": "mul",
    # Of the exponents that this kernel takes, 2 is by far the most used.
    "Pows": "mul",
    "DropOutDoMask": "muls select",
    "DropOutDoMaskV3": "muls select",
}
_LIST_CHAINS = {"Copy": "", "Zero": "duplicate", "Pow": "mul", "Addcdiv": "div axpy"}


@cache
def chains() -> dict[str, str]:
    """The instructions of each type of kernel."""
    tabled = {entry.kernel: entry.instructions for entry in reversed(entries())}
    return {**{name: tabled[model] for name, model in _ALIKE.items()}, **tabled, **_UNTABLED}


@cache
def list_chains() -> dict[str, str]:
    """The same for kernels over lists, under every ending that the vendor's names have."""
    stems = {entry.names[0]: entry.instructions for entry in reversed(entries())} | _LIST_CHAINS
    return {
        f"Foreach{stem}{form}{variant}": instructions
        for stem, instructions in stems.items()
        for form in ("", "List", "Scalar", "ScalarList", "ScalarAndTensor")
        for variant in ("", "V2", "Inplace")
    }


def _nothing(*_: object) -> int:
    return 0


def single(plan: Plan, kernel: str, inputs: Sequence[Tensor], out: Tensor) -> None:
    shape = checks.broadcast_shape(*inputs, out)
    checks.require(Tensor.at(0, out.dtype, shape).elements == out.elements, "out is too small")
    tiled = [tensor for tensor in inputs if tensor.elements > 1] or inputs[:1]
    formula = timed_formula(kernel, _nothing, chains()[kernel], len(tiled) == 1)
    out = out.view(shape)
    if kernel == "Pows" and not plan.product.vector.register_based:
        elementwise(plan, replace(formula, half=False), tiled, [out], splits.pows, (2, 1))
        plan.note("The exponent is not recorded; it is taken to be 2.")
    else:
        elementwise(plan, formula, inputs, [out])
    if formula.instructions:
        plan.note(CHAIN_NOTE)


def over_lists(
    plan: Plan, kernel: str, inputs: Sequence[Sequence[Tensor]], outputs: Sequence[Tensor]
) -> None:
    formula = timed_formula(kernel, _nothing, list_chains()[kernel], len(inputs) == 1)
    foreach(plan, formula, inputs, outputs)
    plan.note(CHAIN_NOTE)
