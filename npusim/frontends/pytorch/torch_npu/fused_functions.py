"""The vendor's fused row-wise functions, each of which launches one op."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from npusim.base.errors import NpusimError
from npusim.frontends.lacking import lacking_attribute
from npusim.frontends.pytorch.labels import call
from npusim.frontends.pytorch.operands import mapped, needs_grad
from npusim.frontends.pytorch.tensor_storage import block_of, describe, from_descriptor, torch_error
from npusim.frontends.pytorch.torch_npu.composites import npu_rms_norm
from npusim.ops.registry import all_ops

_MODES = ("half", "interleave")


def _launch(name: str, /, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    tensors = [arg for arg in (*args, *kwargs.values()) if isinstance(arg, Tensor)]
    if any(tensor.device.type != "npu" for tensor in tensors):
        raise RuntimeError(f"{name} takes tensors on the npu device; move them with .npu()")
    device = block_of(tensors[0]).device
    args, kwargs = mapped(lambda t: describe(t) if isinstance(t, Tensor) else t, (args, kwargs))
    try:
        call(device, name, *args, **kwargs)
    except NpusimError as error:
        raise torch_error(error) from None
    return tuple(from_descriptor(device, view) for view in device.last_call.outputs)


def declared_function(name: str) -> Callable[..., Any]:
    """The function of the op that declares this name, for one that needs nothing more."""
    op = next((op for op in all_ops().values() if op.npu == name), None)
    if op is None:
        lacking_attribute("torch_npu", name)

    def function(*args: Any, **kwargs: Any) -> Any:
        results = _launch(op.name, *args, **kwargs)
        return results[0] if len(results) == 1 else results

    given = (p for p in op.signature.parameters.values() if p.name != "out")
    parameters = [p if p.default is p.empty else p.replace(kind=p.KEYWORD_ONLY) for p in given]
    function.__name__ = name
    function.__signature__ = op.signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function


class _SwiGlu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dim: int) -> Tensor:
        ctx.save_for_backward(x)
        ctx.dim = dim
        return _launch("aclnnSwiGlu", x, dim)[0]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return _launch("aclnnSwiGluGrad", *grads, *ctx.saved_tensors, ctx.dim)[0], None


class _Rotary(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, cos: Tensor, sin: Tensor, mode: int) -> Tensor:
        ctx.save_for_backward(cos, sin)
        ctx.mode = mode
        return _launch("aclnnRotaryPositionEmbedding", x, cos, sin, mode)[0]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        (dx,) = _launch("aclnnRotaryPositionEmbeddingGrad", *grads, *ctx.saved_tensors, ctx.mode)
        return dx, None, None, None


def npu_swiglu(self: Tensor, dim: int = -1) -> Tensor:
    result: Tensor = _SwiGlu.apply(self, dim)  # type: ignore[no-untyped-call]
    return result


def npu_rotary_mul(self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half") -> Tensor:
    """`r1` holds the cosines and `r2` the sines."""
    if rotary_mode not in _MODES:
        raise RuntimeError(f"rotary_mode is {rotary_mode!r}; use 'half' or 'interleave'")
    if needs_grad([r1, r2]):
        raise NotImplementedError("npu_rotary_mul gives no gradient for r1 or r2; detach them")
    mode = _MODES.index(rotary_mode)
    result: Tensor = _Rotary.apply(self, r1, r2, mode)  # type: ignore[no-untyped-call]
    return result


def npu_add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> tuple[Tensor, ...]:
    """The norm, each row's factor, and the sum. With autograd, the add and the norm run unfused."""
    if needs_grad([x1, x2, gamma]):
        x = x1 + x2
        return *npu_rms_norm(x, gamma, epsilon), x
    return _launch("aclnnAddRmsNorm", x1, x2, gamma, epsilon)
