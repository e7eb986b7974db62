"""The Elewise types that do not quantise: arithmetic, comparisons, logic and CAST."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Tensor
from npusim.ops.atb import rules
from npusim.ops.atb.rules import ElewiseError, Status
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous, launch_into
from npusim.ops.promotion import CORE_FLOATS, HALVES
from npusim.ops.registry import op


class _Type(NamedTuple):
    kernel: str
    function: Callable[..., Any]
    dtypes: tuple[DType, ...]
    # None keeps the dtype of the inputs.
    result: DType | None = None


_UNARY = {
    "COS": _Type("Cos", np.cos, CORE_FLOATS),
    "SIN": _Type("Sin", np.sin, CORE_FLOATS),
    "TANH": _Type("Tanh", np.tanh, HALVES),
    "NEG": _Type("Neg", np.negative, HALVES),
    "LOGICAL_NOT": _Type("LogicalNot", np.logical_not, (dt.INT8,)),
}
_BINARY = {
    "ADD": _Type("Add", np.add, (*CORE_FLOATS, dt.INT32, dt.INT64)),
    "SUB": _Type("Sub", np.subtract, (*HALVES, dt.INT64)),
    "MUL": _Type("Mul", np.multiply, HALVES),
    "REALDIV": _Type("RealDiv", np.divide, CORE_FLOATS),
    "LOGICAL_AND": _Type("LogicalAnd", np.logical_and, (dt.INT8,)),
    "LOGICAL_OR": _Type("LogicalOr", np.logical_or, (dt.INT8,)),
    "LESS": _Type("Less", np.less, (*CORE_FLOATS, dt.INT64), dt.INT8),
    "GREATER": _Type("Greater", np.greater, (*CORE_FLOATS, dt.INT64), dt.INT8),
    "EQUAL": _Type("Equal", np.equal, CORE_FLOATS, dt.INT8),
}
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
    if rules.uses_aclnn(plan.product) and short in _NO_ROUTE_ON_950:
        rules.warn(plan, f"{name} has no known route on 950, so that it runs there is unconfirmed.")
    dense = [contiguous(plan, tensor) for tensor in inputs.values()]
    return launch_into(plan, kind.kernel, dense, out, kind.function)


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
    return _run(plan, "MULS", _Type("Muls", lambda tile: tile * factor, CORE_FLOATS), out, x=x)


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
    return launch_into(plan, "Cast", [contiguous(plan, x)], out)
