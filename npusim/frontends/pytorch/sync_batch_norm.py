"""The parts of `SyncBatchNorm`, which PyTorch asks of an accelerator but has no CPU kernel for."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _others(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


def _by_channel(x: Tensor, values: Tensor) -> Tensor:
    return values.view(-1, *[1] * (x.ndim - 2))


def _stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(x.float(), _others(x), correction=0)
    return mean, (variance + eps).rsqrt()


def _gather_stats(
    x: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    counts = counts.float()[:, None]
    total = counts.sum()
    mean = (means * counts).sum(0) / total
    squares = ((invstds.float() ** -2 - eps + (means - mean) ** 2) * counts).sum(0)
    for running, latest in ((running_mean, mean), (running_var, squares / (total - 1))):
        if running is not None:
            running.lerp_(latest.to(running.dtype), momentum)
    return mean, (squares / total + eps).rsqrt()


def _normalise(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, eps: float
) -> Tensor:
    y = (x - _by_channel(x, mean)) * _by_channel(x, invstd if weight is None else invstd * weight)
    return (y if bias is None else y + _by_channel(x, bias)).to(x.dtype)


def _backward_sums(
    grad: Tensor, x: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None, *wanted: bool
) -> tuple[Tensor | None, ...]:
    plain = grad.sum(_others(x), dtype=mean.dtype)
    centred = (grad * (x - _by_channel(x, mean))).sum(_others(x))
    dtype = (mean if weight is None else weight).dtype
    results = plain, centred, (centred * invstd).to(dtype), plain.to(dtype, copy=True)
    return tuple(r if w else None for r, w in zip(results, (wanted[0], *wanted), strict=True))


def _backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    plain: Tensor,
    centred: Tensor,
    counts: Tensor,
) -> Tensor:
    total, scale = counts.sum(), invstd if weight is None else invstd * weight
    slope = _by_channel(x, centred / total * invstd**2)
    unscaled = grad - _by_channel(x, plain / total) - (x - _by_channel(x, mean)) * slope
    return (unscaled * _by_channel(x, scale)).to(x.dtype)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "batch_norm_stats": _stats,
    "batch_norm_gather_stats_with_counts": _gather_stats,
    "batch_norm_elemt": _normalise,
    "batch_norm_backward_reduce": _backward_sums,
    "batch_norm_backward_elemt": _backward,
}
