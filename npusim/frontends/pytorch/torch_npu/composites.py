"""The `npu_*` functions that rename or rearrange the arguments of an op."""

from typing import Any

import torch
from torch import Tensor

from npusim.frontends.pytorch.operands import needs_grad
from npusim.frontends.pytorch.torch_npu.casts import npu_dtype_cast
from npusim.frontends.pytorch.torch_npu.gradients import differentiable
from npusim.frontends.pytorch.torch_npu.launching import launch

_MODES = ("half", "interleave")


def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """The output, and the reciprocal of each row's root mean square."""
    result: tuple[Tensor, Tensor] = torch._fused_rms_norm(self, gamma.shape, gamma, epsilon)
    return result


def npu_rms_norm_backward(
    dy: Tensor, self: Tensor, gamma: Tensor, rstd: Tensor
) -> tuple[Tensor, Tensor]:
    dx, dgamma = launch("aclnnRmsNormGrad", dy, self, rstd, gamma)
    return dx, dgamma.float()


def npu_add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> tuple[Tensor, ...]:
    """The norm, each row's factor, and the sum. With autograd, the add and the norm run unfused."""
    if needs_grad([x1, x2, gamma]):
        x = x1 + x2
        return *npu_rms_norm(x, gamma, epsilon), x
    return launch("aclnnAddRmsNorm", x1, x2, gamma, epsilon)


def npu_swiglu(self: Tensor, dim: int = -1) -> Tensor:
    return differentiable("aclnnSwiGlu", x=self, dim=dim)[0]


def npu_rotary_mul(
    self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half", rotate: Tensor | None = None
) -> Tensor:
    """`r1` holds the cosines and `r2` the sines."""
    if rotary_mode not in _MODES:
        raise RuntimeError(
            "The rotary_mode of npu_rotary_mul should be half or interleave, "
            f"but got {rotary_mode!r}"
        )
    if rotate is not None:
        raise NotImplementedError("npusim does not model rotate of npu_rotary_mul")
    mode = _MODES.index(rotary_mode)
    return differentiable("aclnnRotaryPositionEmbedding", x=self, cos=r1, sin=r2, mode=mode)[0]


def _npu_rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox_style: bool,
) -> None:
    options: dict[str, Any] = {"rotary_mode": _MODES[not is_neox_style], "in_place": True}
    launch("aclnnRopeWithSinCosCache", positions, query, key, cos_sin_cache, head_size, **options)


def npu_scatter_nd_update(self: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return launch("aclnnScatterNdUpdate", self.detach().clone(), indices, updates)[0]


def _npu_dtype_cast(self: Tensor, dtype: torch.dtype) -> Tensor:
    return npu_dtype_cast(self, dtype)


def npu_grouped_matmul_add(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return launch("aclnnGroupedMatmulAdd", self.detach().clone(), *args, **kwargs)[0]


def npu_gather_pa_kv_cache_functional(
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key: Tensor,
    value: Tensor,
    **options: Any,
) -> tuple[Tensor, ...]:
    sources = key_cache, value_cache, block_tables, seq_lens
    return launch("aclnnGatherPaKvCache", *sources, key.clone(), value.clone(), **options)


def npu_apply_adam_w(
    beta1_power: float,
    beta2_power: float,
    lr: float,
    weight_decay: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    grad: Tensor,
    max_grad_norm: Tensor | None,
    amsgrad: bool | None,
    maximize: bool | None,
    *,
    out: tuple[Tensor, Tensor, Tensor],
) -> tuple[Tensor, ...]:
    """Updates the weights and two moments in `out`. The powers are those before this step."""
    if amsgrad:
        raise NotImplementedError("npusim does not model amsgrad of npu_apply_adam_w")
    # The op corrects its bias as at a first step, so the rest of that goes into its settings.
    root = ((1 - beta2_power * beta2) / (1 - beta2)) ** 0.5
    gain = root * (1 - beta1) / (1 - beta1_power * beta1)
    settings = map(float, (lr * gain, beta1, beta2, weight_decay / gain, epsilon * root))
    return launch("ApplyAdamW", *out, grad, 1, *settings, bool(maximize))
