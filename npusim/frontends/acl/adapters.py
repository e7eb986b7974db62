"""The adapters of the functions that run on the vector cores, and of convolutions."""

from typing import Any

from npusim.base.dtypes import DType
from npusim.base.errors import require
from npusim.base.tensor import Scalar, Tensor
from npusim.frontends.acl.adapting import Changes, Outs, Stage, adapts, kept, option
from npusim.frontends.acl.enum_values import ACLNN_ERR_PARAM_NULLPTR


def _wanted(outputs: Outs, mask: list[bool]) -> Outs:
    require(len(mask) == len(outputs), f"outputMask must have {len(outputs)} entries")
    return kept(outputs, *mask)


@adapts("DivMod DivMods InplaceDivMod InplaceDivMods")
def _rounding(op: str, mode: int) -> Changes:
    rounding = option("mode", mode, None, "trunc", "floor")
    return {"rounding_mode": rounding} if rounding else {"op": op.replace("Mod", "")}


@adapts("GeluV2")
def _gelu(approximate: int) -> Changes:
    return {"approximate": option("approximate", approximate, "none", "tanh")}


@adapts("Clamp ClampTensor")
def _bounds(op: str, min: object, max: object) -> Changes:
    require(min or max, "both bounds are null", ACLNN_ERR_PARAM_NULLPTR)
    return {} if min and max else {"op": op.replace("Clamp", "ClampMin" if min else "ClampMax")}


@adapts("ForeachAddList ForeachAddListInplace ForeachSubList ForeachSubListInplace")
def _alpha(stage: Stage, alpha: Tensor) -> Changes:
    return {"alpha": stage.numbers("alpha", alpha)[0]}


@adapts("ForeachAddcmulScalar")
def _factor(stage: Stage, scalar: Tensor) -> Changes:
    return {"value": stage.numbers("scalar", scalar)[0]}


@adapts("ForeachAddcdivList ForeachAddcdivScalarList ForeachAddcmulList ForeachAddcmulScalarList")
def _factors(stage: Stage, self: list[Tensor], scalars: Tensor) -> Changes:
    return {"value": stage.numbers("scalars", scalars, len(self))}


@adapts("ForeachNorm")
def _order(ord: Scalar) -> Changes:
    return {"ord": ord.value}


@adapts("ApplyAdamWV2")
def _step(stage: Stage, step: Tensor) -> Changes:
    """The kernel counts this step on top of those that the tensor holds."""
    return {"step": stage.numbers("step", step)[0].real + 1}


@adapts("Scatter")
def _reduce(reduce: int) -> Changes:
    return {"reduce": option("reduce", reduce, "", "add", "multiply")}


@adapts("Index IndexPutImpl")
def _whole_axes(indices: list[Tensor]) -> Changes:
    return {"indices": [index if index.elements else None for index in indices]}


@adapts("Cumsum Cumprod")
def _running_total(dim: int | Scalar, dtype: DType | None, out: Tensor) -> Changes:
    require(dtype in (None, out.dtype), f"out is {out.dtype}, but dtype is {dtype}")
    return {"dim": int(dim.value.real) if isinstance(dim, Scalar) else dim}


@adapts(
    "All Amax Amin Any ArgMax ArgMin LinalgVectorNorm Max MaxDim Mean Min MinDim Prod ProdDim "
    "ReduceSum Std StdMeanCorrection VarCorrection VarMean"
)
def _reduction(
    self: Tensor, dim: int | list[int] | None, keepdim: bool, ord: Scalar | None, out: Any
) -> Changes:
    """A result without dimensions may be given as one element."""
    axes = 1 if isinstance(dim, int) else len(dim or self.shape)
    if not keepdim and axes >= self.ndim:
        outs = [t.view(()) if t.elements == 1 else t for t in (out if type(out) is list else [out])]
        out = outs if type(out) is list else outs[0]
    return {"out": out, "ord": ord.value if ord else None}


@adapts("LayerNorm")
def _statistics(
    stage: Stage,
    input: Tensor,
    normalized_shape: list[int],
    out: Tensor,
    mean_out: Tensor | None,
    rstd_out: Tensor | None,
) -> Changes:
    kept = input.ndim - len(normalized_shape)
    shape = tuple(length if axis < kept else 1 for axis, length in enumerate(input.shape))
    dtype = (mean_out or rstd_out or input).dtype
    statistics = [each or stage.scratch(shape, dtype) for each in (mean_out, rstd_out)]
    return {"out": [out, *statistics], "statistics_dtype": dtype}


@adapts("LayerNormBackward")
def _norm_gradients(out: list[Tensor | None], output_mask: list[bool]) -> Changes:
    return {"out": _wanted(out, output_mask)}


@adapts("RmsNormGrad")
def _wide_gradient(out: list[Tensor]) -> Changes:
    return {"dgamma_dtype": out[1].dtype}


@adapts("InplaceAddRmsNorm")
def _norm_in_place(x1: Tensor, x2: Tensor, rstd_out: Tensor) -> Changes:
    return {"out": [x1, rstd_out, x2]}


@adapts("ConvolutionBackward")
def _convolution_gradients(
    grad_input: Tensor, grad_weight: Tensor, grad_bias: Tensor, output_mask: list[bool]
) -> Changes:
    wanted = _wanted([grad_input, grad_weight, grad_bias], output_mask)
    return dict(zip(("grad_input", "grad_weight", "grad_bias"), wanted, strict=True))
