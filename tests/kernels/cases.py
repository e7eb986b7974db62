"""A call for each kernel that an op launches: its arguments, its PyTorch form and its row."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import torch
from torch.nn import functional as F

from npusim import load_product
from npusim.base.dtypes import dtype_of
from npusim.base.tensor import Tensor
from npusim.frontends.pytorch import torch_npu
from npusim.frontends.workload.schema import leaves
from npusim.kernels.elementwise.table import BITS
from npusim.kernels.spec import all_kernels
from npusim.ops.dry_run import Arena, dry_run
from npusim.ops.pointwise.forms import forms
from npusim.ops.registry import find_op

aten = torch.ops.aten
HEADER = ["Name", "Type", "Cache", "Attrs"] + [
    f"{side} {part}" for side in ("Input", "Output") for part in ("Shapes", "Data Types", "Formats")
]


class T(NamedTuple):
    shape: tuple
    dtype: str = "float16"
    format: str = "ND"
    # A view's strides.
    strides: tuple | None = None


@dataclass
class Case:
    kernel: str
    op: str
    arguments: dict
    # Gets the arguments in order. It may give a function, and only that is then timed.
    in_torch: Callable | None = None
    attrs: dict = field(default_factory=dict)
    # The row's operands, where they are not the tensors that the op is given and that it writes.
    inputs: list | None = None
    outputs: list | None = None
    products: tuple = ("a2", "950")
    # Off where the time depends on strides, which no row records.
    in_profile: bool = True

    def resolved(self, make):
        """The arguments, with what `make` gives for each tensor."""

        def resolve(value):
            if type(value) is list:
                return list(map(resolve, value))
            return make(value) if type(value) is T else value

        return {name: resolve(value) for name, value in self.arguments.items()}

    def operands(self):
        arena = Arena(1 << 40)
        arguments = self.resolved(
            lambda t: Tensor.at(arena.allocate(1 << 30), dtype_of(t.dtype), t.shape)
        )
        if "dtype" in arguments:
            arguments["dtype"] = dtype_of(arguments["dtype"])
        written, _ = dry_run(_product(self.products[0]), self.op, (), arguments)
        given = [v for name, v in self.arguments.items() if name not in find_op(self.op).results]
        inputs = [value for value in leaves(given) if type(value) is T]
        outputs = [T(t.shape, t.dtype.name) for t in leaves(written) if t]
        return inputs if self.inputs is None else self.inputs, self.outputs or outputs


_product = cache(load_product)


def cells(name, kernel, inputs, outputs, attrs, cache="cold"):
    """A line of a profile under HEADER."""
    line = [name, kernel, cache, json.dumps(attrs)]
    for side in (inputs, outputs):
        side = [t or T((), "DT_UNDEFINED", "NULL") for t in side]
        line.append('"' + ";".join(",".join(map(str, t.shape)) for t in side) + '"')
        line += [";".join(t.dtype.upper() for t in side), ";".join(t.format for t in side)]
    return line


def backward(forward, count=1):
    """The gradients of the first inputs of `forward`, whose own arguments follow the upstream."""

    def prepare(upstream, *arguments):
        wanted = [tensor.requires_grad_() for tensor in arguments[:count]]
        return partial(torch.autograd.grad, forward(*arguments), wanted, upstream)

    return prepare


ROWS = (96, 256)
X, X32, MASK, BYTES = (T(ROWS, dtype) for dtype in ("float16", "float32", "bool", "int8"))
HALF, COLUMNS, STATISTIC = T((96, 128)), T((256,)), T((96, 1), "float32")
WEIGHT, PICKS, PLACES = T((256, 128)), T((24,), "int64"), T(ROWS, "int64")
HEADS, ANGLES, SOFTMAX = T((2, 4, 128, 64)), T((1, 1, 128, 64)), T((2, 4, 128, 8), "float32")
IMAGE, FILTER, FEATURES = T((2, 32, 16, 16)), T((64, 32, 3, 3)), T((2, 64, 14, 14))
NUMBER, AXES = T(()), T((1,), "int64")
QKV = {"query": HEADS, "key": HEADS, "value": HEADS}


def _elementwise():
    for form in forms():
        like = T(ROWS, "int32") if form.rule is BITS else X
        like = MASK if form.kernel.startswith("Logical") else like
        tensors = {n: MASK if n in ("mask", "condition") else like for n in form.operands}
        if "mask" in tensors:
            # In a row, an input without dimensions is a number.
            tensors["value"] = 2
        settings = {n: v if isinstance(v, int | float) else 1 for n, v in form.settings.items()}
        settings |= [form.when] if form.when else []
        function = getattr(aten, form.aten.split()[0])
        if form.single:
            arguments = tensors | settings
            if not form.when and "mask" not in tensors:
                function = getattr(function, "Tensor", function)
            call = partial(_by_name, function, list(arguments))
            yield Case(form.kernel, f"aclnn{form.name}", arguments, call)
        if form.foreach:
            yield from _over_lists(form)


def _by_name(function, names, *arguments):
    return function(**dict(zip(names, arguments, strict=True)))


def _over_lists(form):
    lists = {name: [X, HALF] for name in form.operands}
    last = "value" if "value" in form.settings else form.operands[-1]
    endings = {"List": lists, "Scalar": lists | {last: 2}, "ScalarList": lists | {last: [2, 3]}}
    if last == "value":
        del endings["List"]
    for ending, arguments in endings.items() if len(lists) > 1 else [("", lists)]:
        function = getattr(torch, f"_foreach_{form.aten}")
        name = f"Foreach{form.name}"
        # With a list of values, PyTorch launches one op for each tensor.
        is_split = last == "value" and ending == "ScalarList"
        yield Case(name + ending, f"aclnn{name}", arguments, None if is_split else function)


def _reductions():
    for kernel, op, function in (
        ("ReduceSum", "ReduceSum", torch.sum),
        ("ReduceMean", "Mean", torch.mean),
        ("ReduceProd", "ProdDim", torch.prod),
        ("ReduceVar", "VarCorrection", torch.var),
        ("ReduceStdV2", "Std", torch.std),
        ("LpNormV2", "LinalgVectorNorm", lambda x, dim: torch.linalg.vector_norm(x, dim=dim)),
        ("ReduceMax", "Amax", torch.amax),
        ("ReduceMin", "Amin", torch.amin),
        ("ArgMaxWithValue", "MaxDim", torch.max),
        ("ArgMinWithValue", "MinDim", torch.min),
        ("ArgMaxV2", "ArgMax", torch.argmax),
        ("ArgMinV2", "ArgMin", torch.argmin),
        ("ReduceAny", "Any", torch.any),
        ("ReduceAll", "All", torch.all),
    ):
        x = MASK if op in ("Any", "All") else X
        for dim in (0, 1):
            yield Case(kernel, f"aclnn{op}", {"self": x, "dim": dim}, function, inputs=[x, AXES])


def _pools():
    for op, name, kernel, gradient, axes in (
        ("MaxPool2dWithIndices", "max_pool2d", "MaxPoolWithArgmaxV1", "MaxPoolGradWithArgmaxV1", 2),
        ("MaxPool3dWithArgmax", "max_pool3d",
         "MaxPool3DWithArgmaxV2", "MaxPool3DGradWithArgmax", 3),
        ("AvgPool2d", "avg_pool2d", "AvgPoolV2", "AvgPoolV2Grad", 2),
        ("AvgPool3d", "avg_pool3d", "AvgPool3D", "AvgPool3DGrad", 3),
        ("AdaptiveAvgPool2d", "adaptive_avg_pool2d", *_ADAPTIVE, 2),
        ("AdaptiveAvgPool3d", "adaptive_avg_pool3d", *_ADAPTIVE, 3),
    ):  # fmt: skip
        image, pooled = (T((2, 16, *[n] * axes), "float32") for n in (16, 8))
        places = {"indices": pooled._replace(dtype="int64")} if "max" in name else {}
        window = {} if "adaptive" in name else {"kernel_size": [2] * axes}

        def forward(x, *_, name=name, size=2 if window else 8):
            return getattr(F, name)(x, size)

        arguments = {"self": image, "out": pooled} | places | window
        # Before the 950, the adaptive kernel has Transposes around it.
        products = ("950",) if "adaptive" in name else ("a2", "950")
        outputs = [pooled, *places.values()]
        yield Case(kernel, f"aclnn{op}", arguments, forward, outputs=outputs, products=products)
        arguments = {"grad_output": pooled, "grad_input": image} | places | window
        inputs = [image, pooled, *places.values()]
        yield Case(gradient, f"aclnn{op}Backward", arguments, backward(forward), inputs=inputs)
    # The op that takes any pooling kernel by its type.
    for name in sorted({k.name for k in all_kernels().values() if "Pool" in k.name}):
        image, pooled, is_gradient = IMAGE, T((2, 32, 8, 8)), "Grad" in name
        arguments = {"kernel": name, "image": image, "pooled": pooled, "taps": 4}
        arguments["backward"] = is_gradient
        inputs = [pooled if is_gradient else image]
        if is_gradient and "Max" in name:
            arguments["positions"] = pooled._replace(dtype="int32")
            inputs = [image, pooled, arguments["positions"]]
        yield Case(name, "Pool", arguments, inputs=inputs)


_ADAPTIVE = "AdaptiveAvgPool3d", "AdaptiveAvgPool3dGrad"


def _convolution_backward(wanted, upstream, image, weight, _):
    ones, zeros = [1] * (image.ndim - 2), [0] * (image.ndim - 2)
    return aten.convolution_backward(
        upstream, image, weight, None, ones, zeros, ones, False, zeros, 1, wanted
    )


def _layer_norm_backward(dy, x, shape, mean, rstd, weight, wanted):
    return aten.native_layer_norm_backward(dy, x, shape, mean, rstd, weight, weight, wanted)


_CONVOLVED = {"grad_output": FEATURES, "input": IMAGE, "weight": FILTER}
_CLIP, _CUBE, _FRAMES = T((2, 16, 6, 8, 8)), T((32, 16, 3, 3, 3)), T((2, 32, 4, 6, 6))
_IN_3D = {"grad_output": _FRAMES, "input": _CLIP, "weight": _CUBE}
_NORMED = {"grad_out": X, "input": X, "normalized_shape": [256]}
_NORMED |= {"mean": STATISTIC, "rstd": STATISTIC, "weight": COLUMNS}
_ADAM = {"var": X32, "m": X32, "v": X32, "grad": X32}
_ROTARY = {"cos": ANGLES, "sin": ANGLES}
_SOFTMAX_GRAD = {"grad_output": X, "output": X, "dim": 1}
_PART = T((96, 128), strides=(256, 1))
_sdpa = F.scaled_dot_product_attention

# fmt: off
CASES = [
    *_elementwise(), *_reductions(), *_pools(),
    Case("Add", "aclnnAdd", {"self": X, "other": X}, torch.add),
    Case("Add", "aclnnAdd", {"self": X, "other": COLUMNS}, torch.add),
    Case("Add", "aclnnAdds", {"self": X, "other": 2}, torch.add, inputs=[X, NUMBER]),
    Case("Mul", "aclnnInplaceMuls", {"self": X, "other": 2}, aten.mul_, inputs=[X, NUMBER]),
    Case("Axpy", "aclnnAdd", {"self": X, "other": X, "alpha": 2},
         lambda x, y, alpha: x.add(y, alpha=alpha), products=("a2",)),
    Case("AxpyV2", "aclnnAdd", {"self": BYTES, "other": BYTES, "alpha": 2},
         lambda x, y, alpha: x.add(y, alpha=alpha), products=("950",)),
    Case("Pows", "aclnnPowTensorScalar", {"self": X, "exponent": 3}, torch.pow, {"exponent": 3},
         products=("a2",)),
    Case("Pow", "aclnnPowTensorScalar", {"self": X, "exponent": 3}, torch.pow, {"exponent": 3},
         inputs=[X, NUMBER], products=("950",)),
    Case("Square", "aclnnPowTensorScalar", {"self": X, "exponent": 2}, torch.pow,
         products=("950",)),
    Case("Cast", "aclnnCast", {"self": X, "dtype": "float32"}, lambda x, _: x.float()),
    Case("Fill", "aclnnInplaceFillScalar", {"self": X, "value": 2}, aten.fill_,
         inputs=[T((2,), "int64"), NUMBER]),
    Case("ZerosLike", "aclnnInplaceZero", {"self": X}, aten.zero_),
    Case("OnesLike", "aclnnInplaceOne", {"self": X}),
    Case("Range", "aclnnArange", {"start": 0, "end": 5000, "dtype": "int64"},
         lambda start, end, _: torch.arange(start, end, device="npu"),
         inputs=[T((), "int64")] * 3),
    Case("Tril", "aclnnTril", {"self": X}, torch.tril),
    Case("Triu", "aclnnTriu", {"self": X, "diagonal": 1}, torch.triu, {"diagonal": 1}),
    Case("ApplyAdamW", "ApplyAdamW", _ADAM),
    Case("ApplyAdamWV2", "ApplyAdamWV2", _ADAM),
    Case("Quant", "ELEWISE_QUANT", {"x": X}, products=("a2",)),
    Case("QuantPerChannel", "ELEWISE_QUANT_PER_CHANNEL", {"x": X, "scale": COLUMNS},
         products=("a2",)),
    Case("AscendQuantV3", "ELEWISE_QUANT", {"x": X}, products=("950",)),
    Case("DequantPerChannel", "ELEWISE_DEQUANT_PER_CHANNEL", {"x": BYTES, "scale": COLUMNS},
         products=("a2",)),
    Case("SwiGlu", "aclnnSwiGlu", {"x": X}, torch_npu.npu_swiglu),
    Case("SwiGluGrad", "aclnnSwiGluGrad", {"grad": HALF, "x": X}, backward(torch_npu.npu_swiglu)),
    Case("DequantSwigluQuant", "aclnnDequantSwigluQuant", {"x": X}),
    Case("RotaryPositionEmbedding", "aclnnRotaryPositionEmbedding", {"x": HEADS} | _ROTARY,
         torch_npu.npu_rotary_mul),
    Case("RotaryPositionEmbeddingGrad", "aclnnRotaryPositionEmbeddingGrad", {"dy": HEADS} | _ROTARY,
         lambda dy, *tables: backward(torch_npu.npu_rotary_mul)(dy, torch.empty_like(dy), *tables)),
    Case("MoeGatingTopK", "MoeGatingTopK", {"x": X, "k": 8}),
    # An A2 casts the indices in a second kernel, as every chip does for a scan.
    Case("TopKV2", "aclnnTopk", {"self": X, "values": HALF, "indices": T(HALF.shape, "int64")},
         lambda x, *_: torch.topk(x, 128), products=("950",)),
    Case("Sort", "aclnnSort", {"self": X, "values": X, "indices": PLACES},
         lambda x, *_: torch.sort(x), products=("950",)),
    *(Case(name, f"aclnn{name}", {"self": X, "values": X, "indices": T(ROWS, "int32"), "dim": 0},
           attrs={"dim": 0}) for name in ("Cummin", "Cummax")),
    Case("Cumsum", "aclnnCumsum", {"self": X, "out": X}, lambda x, _: x.cumsum(1)),
    Case("Cumprod", "aclnnCumprod", {"self": X, "out": X, "dim": 0},
         lambda x, _, dim: x.cumprod(dim), attrs={"dim": 0}),
    Case("GroupNorm", "aclnnGroupNorm", {"input": IMAGE, "out": IMAGE, "group": 8},
         lambda x, _, groups: F.group_norm(x, groups), attrs={"num_groups": 8}),
    Case("BatchNormV3", "aclnnBatchNorm", {"input": IMAGE, "out": IMAGE, "training": True},
         lambda x, *_: aten.native_batch_norm(x, None, None, None, None, True, 0.1, 1e-5)),
    Case("BNInfer", "aclnnBatchNorm", {"input": IMAGE, "out": IMAGE}),
    Case("NLLLoss", "aclnnNLLLoss",
         {"self": X32, "target": T((96,), "int64"), "out": T((96,), "float32"),
          "weight": T((256,), "float32")},
         lambda x, target, _, weight: F.nll_loss(x, target, weight, reduction="none")),
    Case("NLLLossGrad", "aclnnNLLLossBackward", {"grad_input": X32}, inputs=[X32]),
    Case("Gcd", "aclnnGcd", dict.fromkeys(("self", "other", "out"), T(ROWS, "int32")),
         lambda x, y, _: torch.gcd(x, y)),

    Case("SoftmaxV2", "aclnnSoftmax", {"self": X, "dim": 1}, torch.softmax),
    Case("SoftmaxV2", "aclnnSoftmax", {"self": X, "dim": 0}, torch.softmax, {"dim": 0}),
    Case("LogSoftmaxV2", "aclnnLogSoftmax", {"self": X, "dim": 1}, torch.log_softmax),
    Case("SoftmaxGrad", "aclnnSoftmaxBackward", _SOFTMAX_GRAD,
         lambda *given: aten._softmax_backward_data(*given, torch.float16)),
    Case("LogSoftmaxGrad", "aclnnLogSoftmaxBackward", _SOFTMAX_GRAD,
         lambda *given: aten._log_softmax_backward_data(*given, torch.float16)),
    Case("LayerNormV3", "aclnnLayerNorm",
         {"input": X, "normalized_shape": [256], "weight": COLUMNS, "bias": COLUMNS}, F.layer_norm),
    Case("LayerNormXBackpropV3", "aclnnLayerNormBackward",
         _NORMED | {"output_mask": [True, False, False]}, _layer_norm_backward),
    Case("LayerNormBetaGammaBackpropV2", "aclnnLayerNormBackward",
         _NORMED | {"output_mask": [False, True, True]}, _layer_norm_backward,
         inputs=[X, X, STATISTIC, STATISTIC]),
    Case("RmsNorm", "aclnnRmsNorm", {"x": X, "gamma": COLUMNS}, torch_npu.npu_rms_norm),
    Case("RmsNormGrad", "aclnnRmsNormGrad", {"dy": X, "x": X, "rstd": STATISTIC, "gamma": COLUMNS},
         lambda dy, x, *rest: aten._fused_rms_norm_backward(dy, x, [256], *rest, [True, True])),
    Case("AddRmsNorm", "aclnnAddRmsNorm", {"x1": X, "x2": X, "gamma": COLUMNS},
         torch_npu.npu_add_rms_norm),
    Case("AddRmsNormDynamicQuant", "aclnnAddRmsNormDynamicQuant",
         {"x1": X, "x2": X, "gamma": COLUMNS}),
    Case("DynamicQuant", "aclnnDynamicQuant", {"x": X}, torch_npu.npu_dynamic_quant),

    Case("TensorMove", "aclnnInplaceCopy", {"self": X, "src": X}, aten.copy_, inputs=[X]),
    Case("Slice", "aclnnInplaceCopy", {"self": HALF, "src": _PART}, aten.copy_, inputs=[X]),
    Case("StridedSlice", "aclnnInplaceCopy", {"self": HALF, "src": HALF._replace(strides=(256, 2))},
         aten.copy_, in_profile=False),
    Case("AsStrided", "aclnnInplaceCopy", {"self": HALF, "src": HALF._replace(strides=(3, 2))},
         aten.copy_, in_profile=False),
    Case("ViewCopy", "aclnnInplaceCopy", {"self": _PART, "src": HALF}, aten.copy_,
         in_profile=False),
    Case("BroadcastTo", "aclnnInplaceCopy", {"self": X, "src": COLUMNS}, aten.copy_,
         inputs=[COLUMNS]),
    Case("Transpose", "aclnnPermute", {"self": X, "dims": [1, 0]},
         lambda x, dims: x.permute(dims).contiguous()),
    Case("ConcatD", "aclnnCat", {"tensors": [X, HALF], "dim": 1}, torch.cat),
    Case("Pack", "aclnnStack", {"tensors": [X, X], "dim": 1}, torch.stack),
    Case("PadV3", "aclnnConstantPadNd", {"self": X, "pad": [0, 16]}, F.pad),
    Case("TransData", "TransData",
         {"plain": X, "blocked": T((16, 6, 16, 16)), "format": "FRACTAL_NZ", "to_blocked": True},
         inputs=[X], outputs=[T((16, 6, 16, 16), format="FRACTAL_NZ")]),
    Case("GatherV2", "aclnnEmbedding", {"weight": X, "indices": PICKS}, aten.embedding),
    Case("GatherV2", "aclnnIndexSelect", {"self": X, "dim": 1, "index": PICKS}, aten.index_select),
    Case("GatherElementsV2", "aclnnGather",
         {"self": X, "index": T(ROWS, "int32"), "out": X},
         lambda x, index, _: x.gather(1, index), products=("a2",)),
    Case("GatherElements", "aclnnGather", {"self": X, "index": PLACES, "out": X},
         lambda x, index, _: x.gather(1, index), products=("950",)),
    Case("ResizeBilinearV2", "aclnnUpsampleBilinear2d", {"self": IMAGE, "out": T((2, 32, 24, 24))},
         lambda x, _: F.interpolate(x, 24, mode="bilinear"), products=("950",)),
    Case("ResizeNearestNeighborV2", "aclnnUpsampleNearest2d",
         {"self": IMAGE, "out": T((2, 32, 24, 24))}, lambda x, _: F.interpolate(x, 24)),
    Case("GridSample", "aclnnGridSampler2D",
         {"input": IMAGE, "grid": T((2, 16, 16, 2)), "out": IMAGE},
         lambda x, grid, _: F.grid_sample(x, grid), products=("950",)),
    Case("Index", "aclnnIndex", {"self": X, "indices": [PICKS], "out": T((24, 256))},
         lambda x, indices, _: x[indices[0]], inputs=[X, AXES, T((2,), "int64"), PICKS]),
    Case("IndexPutV2", "aclnnIndexPutImpl", {"self": X, "indices": [PICKS], "values": T((24, 256))},
         aten.index_put_, inputs=[X, T((24, 256)), AXES, T((2,), "int64"), PICKS]),

    Case("MatMulV2", "aclnnMatmul", {"self": X, "other": WEIGHT}, torch.mm),
    Case("MatMulV2", "aclnnMatmul",
         {"self": X, "other": WEIGHT._replace(strides=(1, 256)), "bias": T((128,))},
         lambda x, weight, bias: F.linear(x, weight.T, bias), inputs=[X, T((128, 256)), T((128,))]),
    Case("BatchMatMulV2", "aclnnMatmul", {"self": T((4, *ROWS)), "other": T((4, 256, 128))},
         torch.bmm),
    Case("QuantBatchMatmulV3", "aclnnQuantMatmul",
         {"x1": BYTES, "x2": T((256, 128), "int8"), "scale": T((128,), "float32")}),
    Case("GroupedMatmul", "aclnnGroupedMatmul",
         {"x": X, "weight": T((2, 256, 128)), "group_list": [32, 96]},
         attrs={"group_list": [32, 96]}),
    Case("FlashAttentionScore", "aclnnFlashAttentionScore", QKV, _sdpa,
         outputs=[SOFTMAX, SOFTMAX, None, HEADS]),
    Case("FlashAttentionScore", "aclnnFlashAttentionScore", QKV | {"causal": True},
         lambda q, k, v, causal: _sdpa(q, k, v, is_causal=causal),
         inputs=[HEADS] * 3 + [T((2048, 2048), "bool")], outputs=[SOFTMAX, SOFTMAX, None, HEADS]),
    Case("FusedInferAttentionScore", "aclnnFusedInferAttentionScore", QKV),
    Case("FlashAttentionScoreGrad", "aclnnFlashAttentionScoreGrad",
         QKV | {"upstream": HEADS, "gradients": [HEADS] * 3},
         lambda q, k, v, upstream, _: backward(_sdpa, 3)(upstream, q, k, v),
         inputs=[HEADS] * 4 + [SOFTMAX] * 2),
    Case("Conv2D", "aclnnConvolution", {"input": IMAGE, "weight": FILTER, "result": FEATURES},
         lambda image, weight, _: F.conv2d(image, weight), products=("950",)),
    Case("Conv2DBackpropInput", "aclnnConvolutionBackward", _CONVOLVED | {"grad_input": IMAGE},
         partial(_convolution_backward, [True, False, False]),
         inputs=[T((4,), "int32"), FILTER, FEATURES], products=("950",)),
    Case("Conv2DBackpropFilter", "aclnnConvolutionBackward", _CONVOLVED | {"grad_weight": FILTER},
         partial(_convolution_backward, [False, True, False]),
         inputs=[IMAGE, T((4,), "int32"), FEATURES], products=("950",)),
    Case("Conv3D", "aclnnConvolution", {"input": _CLIP, "weight": _CUBE, "result": _FRAMES},
         lambda image, weight, _: F.conv3d(image, weight), products=("950",)),
    Case("Conv3DBackpropInput", "aclnnConvolutionBackward", _IN_3D | {"grad_input": _CLIP},
         partial(_convolution_backward, [True, False, False]),
         inputs=[T((5,), "int32"), _CUBE, _FRAMES], products=("950",)),
    Case("Conv3DBackpropFilter", "aclnnConvolutionBackward", _IN_3D | {"grad_weight": _CUBE},
         partial(_convolution_backward, [False, True, False]),
         inputs=[_CLIP, T((5,), "int32"), _FRAMES], products=("950",)),
]
# fmt: on
