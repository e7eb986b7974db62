"""The host values of each op that needs them, in PyTorch."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from npusim.frontends.acl.host_values import HostValues, torch

# The vendor's attention repeats each row's maximum and sum this often.
_STATISTIC_LANES = 8
_ZERO_IS_NONE = ("divisor_override", "scales_h", "scales_w")
# By op.
HOST_VALUES: dict[str, HostValues] = {}


def _gives(op: str, outputs: str, function: Callable[..., Any]) -> None:
    inputs = tuple(inspect.signature(function).parameters)
    HOST_VALUES[op] = HostValues(inputs, tuple(outputs.split()), function)


def _as_aten(op: str, outputs: str, aten: str, inputs: str) -> None:
    """For an op whose arguments are those of a PyTorch op, named here in its order."""
    names = tuple(inputs.split())

    def function(*values: Any) -> Any:
        pairs = zip(names, values, strict=True)
        given = (value or None if name in _ZERO_IS_NONE else value for name, value in pairs)
        return getattr(torch.ops.aten, aten)(*given)

    HOST_VALUES[f"aclnn{op}"] = HostValues(names, tuple(outputs.split()), function)


def _scatter(self: Any, dim: int, index: Any, src: Any, value: Any, reduce: str) -> Any:
    source = self.new_full(index.shape, value) if src is None else src
    index = index.where(index >= 0, index + self.shape[dim])
    if not reduce:
        return self.scatter(dim, index, source)
    return self.scatter_reduce(dim, index, source, "sum" if reduce == "add" else "prod")


def _embedding_backward(
    grad_output: Any, indices: Any, num_weights: int, padding_idx: int, scale_grad_by_freq: bool
) -> Any:
    indices, rows = indices.flatten(), grad_output.reshape(indices.numel(), -1)
    sums = rows.new_zeros(num_weights, rows.shape[1]).index_add(0, indices, rows)
    if padding_idx < num_weights:
        sums[padding_idx] = 0
    counts = indices.bincount(minlength=num_weights).clamp(min=1)
    return sums / counts[:, None] if scale_grad_by_freq else sums


def _max_pool_backward(axes: int, grad_output: Any, self: Any, indices: Any) -> Any:
    """PyTorch's own does not check the indices, and would write anywhere."""
    places, slopes = indices.flatten(-axes), grad_output.flatten(-axes)
    return torch.zeros_like(self).flatten(-axes).scatter_add(-1, places, slopes).view_as(self)


def _batch_norm(
    product: Any,
    input: Any,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Any, ...]:
    running = running_mean, running_var
    out = torch.batch_norm(input, weight, bias, *running, training, momentum, eps, False)
    if not training:
        return out, None, None, None, None
    variance, mean = torch.var_mean(input, [0, *range(2, input.ndim)], correction=0)
    # By the vendor's page, only the 950 gives what the name `saveInvstd` says.
    spread = (variance + eps).rsqrt() if product.vector.register_based else variance
    return out, *running, mean, spread


def _convolution(
    input: Any,
    weight: Any,
    bias: Any,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int] | None,
    groups: int,
) -> Any:
    axes = input.ndim - 2
    if len(padding) == 2 * axes and not transposed:
        # The two sides of each axis, which PyTorch lists from the last axis.
        sides = [side for axis in reversed(range(axes)) for side in padding[2 * axis :][:2]]
        input, padding = torch.constant_pad_nd(input, sides), [0] * axes
    extra = output_padding if transposed and output_padding else [0] * axes
    return torch.convolution(
        input, weight, bias, stride, padding, dilation, transposed, extra, groups
    )


def _convolution_backward(
    grad_output: Any,
    input: Any,
    weight: Any,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int] | None,
    groups: int,
) -> tuple[Any, ...]:
    settings = stride, padding, dilation, transposed, output_padding, groups
    found = _gradients(lambda x, w: _convolution(x, w, None, *settings), grad_output, input, weight)
    return *found, grad_output.sum([0, *range(2, grad_output.ndim)])


def _gradients(function: Callable[..., Any], upstream: Any, *inputs: Any) -> tuple[Any, ...]:
    with torch.enable_grad():
        result = function(*(each.requires_grad_() for each in inputs))
    found: tuple[Any, ...] = torch.autograd.grad(result, inputs, upstream)
    return found


def _grouped(xs: Any, weights: Any, biases: Any, group_list: list[int], y: Any) -> Any:
    groups = torch.cat(xs).tensor_split(group_list[:-1])
    triples = zip(groups, weights, biases or [0] * len(weights), strict=True)
    products = [rows @ weight + bias for rows, weight, bias in triples]
    return products if len(y) > 1 else [torch.cat(products)]


def _attention(
    query: Any, key: Any, value: Any, shift: Any, atten_mask: Any, scale: float, sparse_mode: int
) -> tuple[Any, ...]:
    key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], 1) for t in (key, value))
    scores = (query @ key.mT + (0 if shift is None else shift)) * scale
    if atten_mask is not None:
        rows, columns = scores.shape[2:]
        if sparse_mode >= 2:
            diagonal = columns - rows if sparse_mode == 3 else 0
            atten_mask = torch.ones(rows, columns).triu(diagonal + 1)
        elif atten_mask.ndim == 3 or (atten_mask.ndim == 2 and rows == 1):
            atten_mask = atten_mask.reshape(len(atten_mask), 1, -1, atten_mask.shape[-1])
        hidden = atten_mask[..., :rows, :columns].bool()
        scores = scores.masked_fill(hidden, torch.finfo(scores.dtype).min)
    top = scores.amax(-1, keepdim=True)
    total = (scores - top).exp().sum(-1, keepdim=True)
    statistics = (each.expand(-1, -1, -1, _STATISTIC_LANES) for each in (top, total))
    return scores.softmax(-1) @ value, *statistics


def _attention_backward(
    query: Any,
    key: Any,
    value: Any,
    upstream: Any,
    shift: Any,
    atten_mask: Any,
    scale: float,
    sparse_mode: int,
) -> tuple[Any, ...]:
    def attend(query: Any, key: Any, value: Any) -> Any:
        return _attention(query, key, value, shift, atten_mask, scale, sparse_mode)[0]

    return _gradients(attend, upstream, query, key, value)


def _adam(
    var: Any,
    m: Any,
    v: Any,
    grad: Any,
    beta1_power: Any,
    beta2_power: Any,
    rate: Any,
    decay: Any,
    first: Any,
    second: Any,
    epsilon: Any,
    maximize: bool,
) -> tuple[Any, ...]:
    """The op counts steps, but this function is given the two powers, which need not agree."""
    m = first * m + (1 - first) * (-grad if maximize else grad)
    v = second * v + (1 - second) * grad * grad
    spread = (v / (1 - beta2_power * second)).sqrt() + epsilon
    return var * (1 - rate * decay) - rate * m / (1 - beta1_power * first) / spread, m, v


def _dropout(input: Any, mask: Any, prob: float) -> Any:
    if not 0 <= prob <= 1 or 8 * mask.numel() < input.numel():
        raise ValueError("prob must be from 0 to 1, and mask must have a bit for each element")
    bits = (mask.reshape(-1, 1) >> torch.arange(8) & 1).flatten()[: input.numel()]
    if prob in (0, 1):
        return input * (1 - prob)
    return (input / (1 - prob)).where(bits.view(input.shape).bool(), 0)


_gives("ApplyAdamW", "var m v", _adam)
_gives("aclnnBatchNorm", "out running_mean running_var save_mean save_invstd", _batch_norm)
_gives("aclnnConvolution", "result", _convolution)
_gives("aclnnConvolutionBackward", "grad_input grad_weight grad_bias", _convolution_backward)
_gives("aclnnCumprod", "out", lambda self, dim, out: self.cumprod(dim, dtype=out.dtype))
_gives("aclnnCumsum", "out", lambda self, dim, out: self.cumsum(dim, dtype=out.dtype))
_gives("aclnnDropoutDoMask", "out", _dropout)
_gives("aclnnEmbeddingDenseBackward", "out", _embedding_backward)
_gives("aclnnFlashAttentionScore", "out softmax_max_out softmax_sum_out", _attention)
_gives("aclnnFlashAttentionScoreGrad", "dq dk dv", _attention_backward)
_gives("aclnnForeachNorm", "out", lambda self, ord: [tensor.norm(ord) for tensor in self])
_gives("aclnnFusedInferAttentionScore", "out softmax_max_out softmax_sum_out", _attention)
_gives("aclnnGroupedMatmul", "y", _grouped)
_gives(
    "aclnnIndexAdd",
    "out",
    lambda self, dim, index, src, alpha: self.index_add(dim, index, src, alpha=alpha),
)
_gives("aclnnScatter", "out", _scatter)
_gives(
    "aclnnSort",
    "values indices",
    lambda self, dim, descending: self.sort(stable=True, dim=dim, descending=descending),
)

_LOSS = "self target weight reduction ignore_index"
_as_aten("Cummax", "values indices", "cummax", "self dim")
_as_aten("Cummin", "values indices", "cummin", "self dim")
_as_aten("Gather", "out", "gather", "self dim index")
_as_aten("Gcd", "out", "gcd", "self other")
_as_aten(
    "GroupNorm",
    "out mean_out rstd_out",
    "native_group_norm",
    "input gamma beta n c pixels group eps",
)
_as_aten("Index", "out", "index", "self indices")
_as_aten("IndexCopy", "out", "index_copy", "self dim index src")
_as_aten("IndexPutImpl", "self", "index_put", "self indices values accumulate")
_as_aten("NLLLoss", "out total_weight_out", "nll_loss_forward", _LOSS)
_as_aten("NLLLossBackward", "grad_input", "nll_loss_backward", f"grad_output {_LOSS} total_weight")
_as_aten("ScatterAdd", "out", "scatter_add", "self dim index src")
_as_aten("Topk", "values indices", "topk", "self k dim largest")
_as_aten(
    "UpsampleBilinear2d",
    "out",
    "upsample_bilinear2d",
    "self output_size align_corners scales_h scales_w",
)
_as_aten("UpsampleNearest2d", "out", "upsample_nearest2d", "self output_size")

_WINDOW = "self kernel_size stride padding"
_AVERAGE = f"{_WINDOW} ceil_mode count_include_pad divisor_override"
_GRID = "input grid interpolation_mode padding_mode align_corners"


def _of_images(n: int, max_pool: str) -> None:
    """The ops on `n` axes of pixels."""
    _as_aten(f"GridSampler{n}D", "out", f"grid_sampler_{n}d", _GRID)
    for op, aten, settings, kept in (
        (f"AvgPool{n}d", f"avg_pool{n}d", _AVERAGE, _AVERAGE),
        (f"AdaptiveAvgPool{n}d", f"_adaptive_avg_pool{n}d", "self output_size", "self"),
    ):
        _as_aten(op, "out", aten, settings)
        _as_aten(f"{op}Backward", "grad_input", f"{aten}_backward", f"grad_output {kept}")
    for op, aten, settings in (
        (max_pool, f"max_pool{n}d_with_indices", f"{_WINDOW} dilation ceil_mode"),
        (f"AdaptiveMaxPool{n}d", f"adaptive_max_pool{n}d", "self output_size"),
    ):
        _as_aten(op, "out indices", aten, settings)
        _gives(f"aclnn{op}Backward", "grad_input", partial(_max_pool_backward, n))


_of_images(2, "MaxPool2dWithIndices")
_of_images(3, "MaxPool3dWithArgmax")
