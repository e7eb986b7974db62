"""Softmax, norms, per-row quantisation, gates and rotations."""

from dataclasses import replace

from npusim.base.tensor import Tensor
from npusim.frontends.profile.translation import Placed, translates


def _dim(placed: Placed) -> int:
    attrs = placed.row.attrs
    dim = attrs.get("dim", attrs.get("axis"))
    if dim is None:
        placed.plan.note("The axis is not recorded; the last is assumed.")
    return -1 if dim is None else int(dim)


def _halved_dim(whole: Tensor, half: Tensor) -> int:
    pairs = enumerate(zip(whole.shape, half.shape, strict=False))
    return next((axis for axis, (a, b) in pairs if a != b), -1)


def _vector(tensor: Tensor | None, length: int) -> Tensor | None:
    """A scale for each column. Of a table with a row for each expert, one row stands for all."""
    return tensor.view((length,)) if tensor and tensor.elements >= length else None


@translates("SoftmaxV2", "Softmax")
def softmax(placed: Placed) -> None:
    placed.op("aclnnSoftmax", placed.input(0), _dim(placed))


@translates("LogSoftmaxV2", "LogSoftmax")
def log_softmax(placed: Placed) -> None:
    placed.op("aclnnLogSoftmax", placed.input(0), _dim(placed))


@translates("SoftmaxGrad", "LogSoftmaxGrad")
def softmax_grad(placed: Placed) -> None:
    name = f"aclnn{placed.row.type.removesuffix('Grad')}Backward"
    placed.op(name, placed.input(0), placed.input(1), _dim(placed))


@translates("RmsNorm", "GemmaRmsNorm")
def rms_norm(placed: Placed) -> None:
    placed.op("aclnnRmsNorm", placed.input(0), placed.input(1))


@translates("RmsNormGrad")
def rms_norm_grad(placed: Placed) -> None:
    placed.op("aclnnRmsNormGrad", *map(placed.input, range(4)))


@translates("AddRmsNorm", "InplaceAddRmsNorm", "AddRmsNormCast")
def add_rms_norm(placed: Placed) -> None:
    placed.op("aclnnAddRmsNorm", *map(placed.input, range(3)))


@translates("AddRmsNormDynamicQuant", "AddRmsNormDynamicQuantV2")
def add_rms_norm_dynamic_quant(placed: Placed) -> None:
    placed.op("aclnnAddRmsNormDynamicQuant", *map(placed.input, range(3)), placed.optional(3))


@translates("LayerNorm", "LayerNormV3", "LayerNormV4")
def layer_norm(placed: Placed) -> None:
    x, given = placed.input(0), map(placed.optional, range(1, 4))
    weights = [tensor for tensor in given if tensor and tensor.dtype.kind == "float"][:2]
    placed.op("aclnnLayerNorm", x, weights[0].shape if weights else x.shape[-1:], *weights)


@translates(
    "LayerNormGrad",
    "LayerNormGradV3",
    "LayerNormXBackprop",
    "LayerNormXBackpropV2",
    "LayerNormXBackpropV3",
)
def layer_norm_grad(placed: Placed) -> None:
    dy, x, rstd, mean, gamma = map(placed.input, range(5))
    weights = "Grad" in placed.row.type
    mask = True, weights, weights
    placed.op("aclnnLayerNormBackward", dy, x, gamma.shape, mean, rstd, gamma, mask)


@translates("LayerNormBetaGammaBackprop", "LayerNormBetaGammaBackpropV2")
def layer_norm_weight_grad(placed: Placed) -> None:
    dy, length = placed.input(0), placed.output().elements
    shape = dy.elements // length, length
    statistic = placed.plan.temporary(shape[:1], placed.output().dtype)
    operands = dy.view(shape), placed.input(1).view(shape), (length,), statistic, statistic
    placed.op("aclnnLayerNormBackward", *operands, None, (False, True, True))


@translates("DynamicQuant", "DynamicQuantV2")
def dynamic_quant(placed: Placed) -> None:
    x = placed.input(0)
    placed.op("aclnnDynamicQuant", x, _vector(placed.optional(1), x.shape[-1]))


@translates("SwiGlu")
def swiglu(placed: Placed) -> None:
    x = placed.input(0)
    placed.op("aclnnSwiGlu", x, _halved_dim(x, placed.output()))


@translates("SwiGluGrad")
def swiglu_grad(placed: Placed) -> None:
    dy, x = placed.input(0), placed.input(1)
    placed.op("aclnnSwiGluGrad", dy, x, _halved_dim(x, dy))


@translates("DequantSwigluQuant")
def dequant_swiglu_quant(placed: Placed) -> None:
    x, given = placed.input(0), map(placed.optional, range(1, len(placed.inputs)))
    scales = [tensor for tensor in given if tensor and tensor.dtype.kind == "float"]
    width = x.shape[-1]
    columns = rows = None
    if x.dtype.kind != "float" and scales:
        columns = _vector(scales.pop(0), width)
        if scales and scales[0].elements * width == x.elements:
            rows = scales.pop(0)
    if any(tensor and tensor.dtype.kind != "float" for tensor in placed.inputs[1:]):
        placed.plan.note("The rows that each expert got are not recorded; all are taken as used.")
    smooth = _vector(scales[-1], width // 2) if scales else None
    placed.op("aclnnDequantSwigluQuant", x, columns, rows, smooth)


def _rotate(placed: Placed, name: str, x: Tensor, cos: Tensor, sin: Tensor) -> None:
    attrs = placed.row.attrs
    if not attrs:
        placed.plan.note("The rotation's mode is not recorded; halves are assumed.")
    if cos.ndim < x.ndim or cos.shape[-1] != x.shape[-1]:
        # Tables of [position, feature], which the call first widens to whole lines.
        axis = x.shape.index(cos.shape[-2], 1)
        shape = [n if a in (axis, x.ndim - 1) else 1 for a, n in enumerate(x.shape)]
        cos, sin = (placed.plan.temporary(shape, x.dtype) for _ in range(2))
    cos, sin = (t if t.dtype is x.dtype else t._replace(dtype=x.dtype) for t in (cos, sin))
    placed.op(name, x, cos, sin, int(attrs.get("rotaryMode") == "interleaved"))


@translates("RotaryPositionEmbedding", "RotaryMul", "InterleaveRope")
def rotary(placed: Placed) -> None:
    _rotate(placed, "aclnnRotaryPositionEmbedding", *map(placed.input, range(3)))


@translates("RotaryPositionEmbeddingGrad")
def rotary_grad(placed: Placed) -> None:
    if placed.optional(3):
        placed.plan.note("The gradients of cos and sin are not timed.")
    _rotate(placed, "aclnnRotaryPositionEmbeddingGrad", *map(placed.input, range(3)))


@translates("ApplyRotaryPosEmb")
def rotary_pair(placed: Placed) -> None:
    query, key, cos, sin = map(placed.input, range(4))
    placed.plan.note("The query and the key are rotated in two launches; the vendor uses one.")
    for x in (query, key):
        _rotate(placed, "aclnnRotaryPositionEmbedding", x, cos, sin)
    placed.plan.kernels[:] = [replace(k, name=placed.row.type) for k in placed.plan.kernels]
