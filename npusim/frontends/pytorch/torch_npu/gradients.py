"""The `npu_*` functions that autograd can differentiate."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from npusim.frontends.pytorch.operands import needs_grad
from npusim.frontends.pytorch.torch_npu.launching import launch

# Gets the forward call's arguments, its results, and the first result's gradient.
_Backward = Callable[[dict[str, Any], tuple[Tensor, ...], Tensor], dict[str, Tensor]]


def _attention(
    given: dict[str, Any], results: tuple[Tensor, ...], grad: Tensor
) -> dict[str, Tensor]:
    given["scale_value"] = given.pop("scale", 1.0)
    given.pop("dropout_mask", None)
    given |= zip(("attention_in", "softmax_max", "softmax_sum"), results, strict=False)
    gradients = launch("aclnnFlashAttentionScoreGradV4", dy=grad, **given)
    return dict(zip(("query", "key", "value", "pse", "sink"), gradients, strict=True))


def _rotary(given: dict[str, Any], _: object, grad: Tensor) -> dict[str, Tensor]:
    x, cos, sin, mode = (given.get(name) for name in ("x", "cos", "sin", "mode"))
    gradients = {"x": launch("aclnnRotaryPositionEmbeddingGrad", grad, cos, sin, mode)[0]}
    if x is not None:
        assert cos is not None and sin is not None
        axis = -1 if mode else -2
        first, second = x.unflatten(-1, (-1, 2) if mode else (2, -1)).unbind(axis)
        turned = torch.stack([-second, first], axis).flatten(-2)
        for name, table, factor in (("cos", cos, x), ("sin", sin, turned)):
            gradients[name] = (grad * factor).sum_to_size(table.shape)
    return gradients


def _permute(given: dict[str, Any], results: tuple[Tensor, ...], grad: Tensor) -> dict[str, Tensor]:
    top_k = given["indices"].shape[1:].numel()
    return {"tokens": launch("aclnnMoeTokenUnpermute", grad, results[1], top_k=top_k)[0]}


def _unpermute(given: dict[str, Any], _: object, grad: Tensor) -> dict[str, Tensor]:
    tokens, probs = given["permuted_tokens"], given.get("probs")
    weighted = () if probs is None else (probs, tokens)
    gradients = launch(
        "aclnnMoeTokenUnpermuteGrad", grad, given["sorted_indices"], len(tokens), *weighted
    )
    return dict(zip(("permuted_tokens", "probs"), gradients, strict=True))


def _masked_softmax(
    given: dict[str, Any], results: tuple[Tensor, ...], grad: Tensor
) -> dict[str, Tensor]:
    op = "aclnnScaledMaskedSoftmaxBackward"
    return {"x": launch(op, grad, results[0], given["mask"], given.get("scale"))[0]}


# For each op, its backward, and the numbers of the results that this needs.
_BACKWARDS: dict[str, tuple[_Backward, tuple[int, ...]]] = {
    "aclnnFlashAttentionScoreV4": (_attention, (0, 1, 2)),
    "aclnnRotaryPositionEmbedding": (_rotary, ()),
    "aclnnMoeTokenPermute": (_permute, (1,)),
    "aclnnMoeTokenUnpermute": (_unpermute, ()),
    "aclnnScaledMaskedSoftmax": (_masked_softmax, (0,)),
    "aclnnSwiGlu": (lambda on, _, grad: {"x": launch("aclnnSwiGluGrad", grad, **on)[0]}, ()),
    "aclnnFastGelu": (
        lambda on, _, grad: {"self": launch("aclnnFastGeluBackward", grad, **on)[0]},
        (),
    ),
}


def _is_needed(op: str, name: str, given: dict[str, Any]) -> bool:
    """Whether the backward reads this tensor. Keeping any other would hold its memory."""
    if (op, name) == ("aclnnRotaryPositionEmbedding", "x"):
        return bool(given["cos"].requires_grad or given["sin"].requires_grad)
    if name == "permuted_tokens":
        return given.get("probs") is not None
    return op in _BACKWARDS and (op, name) not in (
        ("aclnnMoeTokenPermute", "tokens"),
        ("aclnnScaledMaskedSoftmax", "x"),
    )


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: str, names: tuple[str, ...], *values: Any) -> tuple[Tensor, ...]:
        given = dict(zip(names, values, strict=True))
        results = launch(op, **given)
        tensors = {name: value for name, value in given.items() if isinstance(value, Tensor)}
        kept = {name: tensor for name, tensor in tensors.items() if _is_needed(op, name, given)}
        numbers = _BACKWARDS[op][1] if op in _BACKWARDS else ()
        ctx.save_for_backward(
            *kept.values(), *(r if n in numbers else None for n, r in enumerate(results))
        )
        ctx.op, ctx.names, ctx.kept = op, names, list(kept)
        ctx.rest = {name: value for name, value in given.items() if name not in tensors}
        if "permuted_tokens" in tensors:
            ctx.rest["permuted_tokens"] = range(len(tensors["permuted_tokens"]))
        ctx.mark_non_differentiable(*(results[1:] if op in _BACKWARDS else ()))
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> Any:
        if ctx.op not in _BACKWARDS:
            raise RuntimeError(f"{ctx.op} has no gradient; detach its inputs")
        saved = ctx.saved_tensors
        given = ctx.rest | dict(zip(ctx.kept, saved, strict=False))
        gradients = _BACKWARDS[ctx.op][0](given, saved[len(ctx.kept) :], grads[0])
        wanted = zip(ctx.names, ctx.needs_input_grad[2:], strict=True)
        return None, None, *(gradients[name] if is_wanted else None for name, is_wanted in wanted)


def differentiable(op: str, /, **given: Any) -> tuple[Tensor, ...]:
    """As `launch`. An op without a gradient says so if a backward pass reaches it."""
    if not needs_grad([value for value in given.values() if isinstance(value, Tensor)]):
        return launch(op, **given)
    results: tuple[Tensor, ...] = _Call.apply(op, tuple(given), *given.values())  # type: ignore[no-untyped-call]
    return results
