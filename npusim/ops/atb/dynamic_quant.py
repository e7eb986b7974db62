"""ELEWISE_DYNAMIC_QUANT: each row of the last dimension is quantised by its own range."""

from collections.abc import Sequence

from npusim.base import dtypes as dt
from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.ops.atb import rules
from npusim.ops.atb.rules import Status
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous, copy_into
from npusim.ops.registry import op

_NAME = "ELEWISE_DYNAMIC_QUANT"


@op(_NAME)
def dynamic_quant(
    plan: Plan,
    x: Tensor,
    asymmetric: bool = False,
    out_tensor_type: str | None = None,
    out: Sequence[Tensor] | None = None,
) -> list[Tensor]:
    """Gives the quantised values, each row's scale and, if `asymmetric`, each row's offset."""
    rules.check_inputs(plan, _NAME, [(dt.FLOAT16,), (dt.BFLOAT16,)], x=x)
    cause = f"x has shape {list(x.shape)}; it must have at least 2 dimensions"
    rules.require(x.ndim > 1, "infer_shape", Status.INVALID_TENSOR_DIM_NUM, cause)
    row = x.shape[-1]
    longest = plan.product.library.longest_quantised_row.get(x.dtype.name) or row
    cause = f"x has rows of {row}; {plan.product.name} takes at most {longest} of {x.dtype}"
    rules.require(row <= longest, "infer_shape", Status.INVALID_TENSOR_DIM, cause)
    count = 3 if asymmetric else 2
    if out is not None and (isinstance(out, Tensor) or len(out) != count):
        raise InputError(f"{_NAME} writes {count} tensors; give that many outputs, or none")
    given: Sequence[Tensor | None] = out or [None] * count
    dtype = rules.quantised_dtype(plan, out_tensor_type, given[0])
    if asymmetric and dtype is not dt.INT8:
        raise InputError(f"asymmetric {_NAME} gives only int8; leave out_tensor_type undefined")
    results = [rules.output(plan, given[0], x.shape, dtype)]
    results += [rules.output(plan, tensor, x.shape[:-1], dt.FLOAT32) for tensor in given[1:]]

    if asymmetric:
        message = f"The vendor's library refuses asymmetric {_NAME}; npusim computes it anyway."
        rules.warn(plan, message)
    source, method = contiguous(plan, x), "asymmetric" if asymmetric else "symmetric"
    dense = [t if t.is_contiguous else plan.temporary(t.shape, t.dtype) for t in results]
    plan.launch("DynamicQuant", [source], dense, atb=method)
    return [copy_into(plan, *pair) for pair in zip(dense, results, strict=True)]
