"""The Elewise types that do not quantise: arithmetic, comparisons, logic and CAST."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.ops.atb import rules
from npusim.ops.atb.rules import ElewiseError, Status
from npusim.ops.movement import cast_into, contiguous, produce
from npusim.ops.promotion import CORE_FLOATS, HALVES
from npusim.ops.registry import op

_SERIES = "muls cast*2 axpy*3 mul*6 adds*4 select"
_UNTILED_NOTE = "The vendor's tiling of this kernel is not published; tiles fill the buffer."


class _Type(NamedTuple):
    formula: Formula
    dtypes: tuple[DType, ...]
    # None keeps the dtype of the inputs.
    result: DType | None = None


def _arithmetic(kernel: str, function: Callable[..., Any], step: str, *dtypes: DType) -> _Type:
    return _Type(Formula(kernel, function, step, half=True), dtypes)


def _comparison(kernel: str, function: Callable[..., Any], *dtypes: DType) -> _Type:
    return _Type(Formula(kernel, function, "compare select", True, temporaries=1), dtypes, dt.INT8)


_UNARY = {
    "COS": _Type(Formula("Cos", np.cos, _SERIES, temporaries=2), CORE_FLOATS),
    "SIN": _Type(Formula("Sin", np.sin, _SERIES, temporaries=2), CORE_FLOATS),
    "TANH": _Type(Formula("Tanh", np.tanh, "maxs*2 muls exp adds*2 div", temporaries=1), HALVES),
    "NEG": _arithmetic("Neg", np.negative, "muls", *HALVES),
    "LOGICAL_NOT": _arithmetic("LogicalNot", np.logical_not, "compares", dt.INT8),
}
_BINARY = {
    "ADD": _arithmetic("Add", np.add, "add", *CORE_FLOATS, dt.INT32, dt.INT64),
    "SUB": _arithmetic("Sub", np.subtract, "sub", *HALVES, dt.INT64),
    "MUL": _arithmetic("Mul", np.multiply, "mul", *HALVES),
    "REALDIV": _arithmetic("RealDiv", np.divide, "div", *CORE_FLOATS),
    "LOGICAL_AND": _arithmetic("LogicalAnd", np.logical_and, "mul", dt.INT8),
    "LOGICAL_OR": _arithmetic("LogicalOr", np.logical_or, "max", dt.INT8),
    "LESS": _comparison("Less", np.less, *CORE_FLOATS, dt.INT64),
    "GREATER": _comparison("Greater", np.greater, *CORE_FLOATS, dt.INT64),
    "EQUAL": _comparison("Equal", np.equal, *CORE_FLOATS),
}
_ASSUMED_INSTRUCTIONS = ("COS", "SIN", "TANH")
_NO_ROUTE_ON_950 = ("NEG", "TANH", "EQUAL", "LOGICAL_AND", "LOGICAL_OR")
_CASTS = {
    dt.FLOAT16: (dt.FLOAT32,),
    dt.BFLOAT16: (dt.FLOAT32,),
    dt.FLOAT32: HALVES,
    dt.INT32: (dt.INT64,),
    dt.INT64: (dt.INT32,),
}


def _run(plan: Plan, short: str, kind: _Type, out: Tensor | None, **inputs: Tensor) -> Tensor:
    name = f"ELEWISE_{short}"
    rules.check_inputs(plan, name, [(dtype,) * len(inputs) for dtype in kind.dtypes], **inputs)
    shape, dtype = rules.broadcast_shape(*inputs.values()), kind.result or inputs["x"].dtype
    out = rules.output(plan, out, shape, dtype)
    if not rules.uses_aclnn(plan.product):
        plan.note(_UNTILED_NOTE)
    elif short in _NO_ROUTE_ON_950:
        rules.warn(plan, f"{name} has no known route on 950, so that it runs there is unconfirmed.")
    if short in _ASSUMED_INSTRUCTIONS:
        plan.note("The instructions of this kernel are not published; a usual series is assumed.")
    dense = [contiguous(plan, tensor) for tensor in inputs.values()]
    return produce(plan, out, dtype, lambda y: elementwise(plan, kind.formula, dense, [y]))


def _register(short: str) -> None:
    def unary(plan: Plan, x: Tensor, out: Tensor | None = None) -> Tensor:
        return _run(plan, short, _UNARY[short], out, x=x)

    def binary(plan: Plan, x: Tensor, y: Tensor, out: Tensor | None = None) -> Tensor:
        return _run(plan, short, _BINARY[short], out, x=x, y=y)

    op(f"ELEWISE_{short}")(unary if short in _UNARY else binary)


for _short in (*_UNARY, *_BINARY):
    _register(_short)


@op("ELEWISE_MULS")
def muls(plan: Plan, x: Tensor, var_attr: float = 0.0, out: Tensor | None = None) -> Tensor:
    factor = np.float32(rules.number("var_attr", var_attr, float))
    formula = Formula("Muls", lambda tile: tile * factor, "muls")
    return _run(plan, "MULS", _Type(formula, CORE_FLOATS), out, x=x)


@op("ELEWISE_CAST")
def cast(
    plan: Plan, x: Tensor, out_tensor_type: str | None = None, out: Tensor | None = None
) -> Tensor:
    rules.check_inputs(plan, "ELEWISE_CAST", [(dtype,) for dtype in _CASTS], x=x)
    wanted, targets = rules.wanted_dtype(out_tensor_type), _CASTS[x.dtype]
    choice = f"set out_tensor_type to {' or '.join(map(str, targets))}"
    if wanted is None:
        # bfloat16 passes the table of pairs, and fails only in the kernel layer.
        is_listed = x.dtype is dt.BFLOAT16 and getattr(out, "dtype", targets[0]) in targets
        status = Status.RT_FAIL if is_listed else Status.INVALID_TENSOR_INI_MATCH
        cause = f"no output type is deduced for {x.dtype}; {choice}"
        rules.require(x.dtype in (dt.FLOAT16, dt.FLOAT32), "setup", status, cause)
        wanted = targets[0]
    cause = f"ELEWISE_CAST does not turn {x.dtype} into {wanted}; {choice}"
    if isinstance(wanted, str) or wanted not in _CASTS:
        raise ElewiseError(cause, Status.INVALID_PARAM, "infer_shape")
    rules.require(wanted in targets, "setup", Status.INVALID_TENSOR_INI_MATCH, cause)
    out = rules.output(plan, out, x.shape, wanted)
    rules.check_bfloat16(plan, "setup", [wanted])
    if not rules.uses_aclnn(plan.product):
        plan.note(_UNTILED_NOTE)
    dense = contiguous(plan, x)
    return produce(plan, out, wanted, lambda y: cast_into(plan, dense, y))
