"""Gives every aten op a kernel for the npu device."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from npusim.base.errors import NpusimError, UnsupportedError
from npusim.device import current_device
from npusim.frontends.capturing import recorded
from npusim.frontends.pytorch import attention_autograd as attention
from npusim.frontends.pytorch import (
    copies,
    fused_layers,
    generic,
    metadata,
    modelled,
    recurrent,
    sync_batch_norm,
)
from npusim.frontends.pytorch.current_card import numbered
from npusim.frontends.pytorch.operands import Operands, needs_grad, signature_of
from npusim.frontends.pytorch.ranges import require_in_range
from npusim.frontends.pytorch.remembering import remembering
from npusim.frontends.pytorch.tensor_storage import block_of, lacking, torch_error
from npusim.frontends.pytorch.translation import (
    TRANSLATIONS,
    aten,
    find_overload,
    other_forms,
    pass_through,
)
from npusim.ops.registry import all_ops

_KEY = "PrivateUse1"
_Key = torch._C.DispatchKey
# PyTorch would decompose these, or ask for a kernel of the vendor's, but each is one launch.
_WHOLE = (
    "aten::convolution",
    "aten::_convolution",
    "aten::convolution_backward",
    "aten::binary_cross_entropy_with_logits",
    "aten::cummax",
    "aten::cummin",
    "aten::embedding",
    "aten::mode.values",
    "aten::soft_margin_loss",
    "aten::soft_margin_loss_backward",
)
# The CPU has a kernel for these, but the device decomposes them.
_SPLIT = ("aten::_stack", "aten::_stack.out", "aten::linalg__powsum")
# These allocate, and must do so on the Device of their argument, current or not.
_ALLOCATING = (
    *("_to_copy", "clone", "empty_like", "new_empty", "new_empty_strided"),
    *("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"),
)
# PyTorch's own derivative of each reaches one op, as on the device.
_WITH_DERIVATIVE = (aten._fused_rms_norm.default, aten.matmul.default)


def register(kernels: Any, fallbacks: Any) -> None:
    table: dict[str, Callable[..., Any]] = {name: partial(_by_name, name) for name in _unsplit()}
    for name in _ALLOCATING:
        table[f"aten::{name}"] = partial(_beside, getattr(aten, name).default)
    for name in ("aten::_to_copy", "aten::clone"):
        table[name] = remembering(table[name])
    for declared in all_ops().values():
        for op in () if declared.results else map(find_overload, declared.aten):
            TRANSLATIONS.setdefault(op, partial(pass_through, declared))
    kernel: Callable[..., Any]
    for op, translation in TRANSLATIONS.items():
        for form in (op, *(form for form in other_forms(op) if form not in TRANSLATIONS)):
            pointwise = signature_of(op).pointwise
            kernel = partial(_translated, form, translation, pointwise)
            is_pure = not (form._schema.is_mutable or signature_of(form).random)
            table[form.name()] = remembering(kernel, pointwise) if is_pure else kernel
            if _decomposes(form) and form not in _WITH_DERIVATIVE:
                above = _with_torch_errors(partial(_above_autograd, form))
                kernels.impl(form, above, f"Autograd{_KEY}")
    table["aten::_foreach_norm.Scalar"] = _list_norms
    table |= {op.name(): kernel for op, kernel in copies.KERNELS.items()}
    table = {
        name: kernel if "empty" in name else recorded(kernel) for name, kernel in table.items()
    }
    table |= {op.name(): kernel for op, kernel in metadata.KERNELS.items()}
    composites = recurrent.COMPOSITES | fused_layers.COMPOSITES | sync_batch_norm.COMPOSITES
    composites |= {"_has_compatible_shallow_copy_type": _interchangeable}
    for name, kernel in table.items():
        if name.removeprefix("aten::") not in composites:
            kernels.impl(name, _with_torch_errors(kernel), _KEY)
    for key in (_KEY, f"Autograd{_KEY}"):
        for name, kernel in composites.items():
            kernels.impl(name, kernel, key)
    for key in ("Conjugate", "Negative"):
        kernels.impl("_copy_from", torch.library.fallthrough_kernel, key)
    kernels.impl("_to_copy", _from_meta, "Meta")
    fallbacks.fallback(_with_torch_errors(recorded(_untranslated)), _KEY)
    for key in (f"Sparse{_KEY}", f"SparseCsr{_KEY}"):
        fallbacks.fallback(_sparse, key)
        kernels.impl("_to_copy", _sparse, key)


def _sparse(*args: Any, **kwargs: Any) -> Any:
    raise lacking("sparse tensors")


def _with_torch_errors(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return kernel(*args, **kwargs)
        except NpusimError as error:
            raise torch_error(error) from None

    return guarded


def _unsplit() -> set[str]:
    """The ops that PyTorch would decompose before the fallback, though each is one CPU kernel."""

    def having(key: str) -> set[str]:
        names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
        return {name for name in names if name.startswith("aten::")}

    composite = having("CompositeExplicitAutograd")
    composite |= having("CompositeExplicitAutogradNonFunctional")
    return composite & having("CPU") - set(_SPLIT) | set(_WHOLE)


@cache
def _decomposes(op: Any) -> bool:
    has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    return bool(has("CompositeImplicitAutograd") and not has("CPU"))


def _is_list_op(op: Any) -> bool:
    return bool(op.name().startswith("aten::_foreach_"))


def _list_norms(tensors: list[torch.Tensor], order: float = 2, dtype: Any = None) -> Any:
    op, dtypes = aten._foreach_norm.Scalar, {tensor.dtype for tensor in tensors}
    operands = Operands(op, (tensors, order, dtype), {})
    is_fused = len(dtypes) == 1 and dtypes <= {torch.float16, torch.bfloat16, torch.float32}
    is_fused &= not operands.on_host
    if is_fused and order in (1, 2) and "Foreach" in operands.device.product.library.kernels:
        return generic.run(operands)
    return op._op_dk(_Key.CompositeExplicitAutograd, tensors, order, dtype)


def _by_name(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _untranslated(find_overload(name), *args, **kwargs)


def _untranslated(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    operands = Operands(op, args, kwargs)
    require_in_range(operands)
    return generic.run(operands)


def _beside(op: Any, tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
    composite = _Key.CompositeExplicitAutograd
    if op is aten.new_empty_strided.default:
        composite = _Key.CompositeExplicitAutogradNonFunctional
    if kwargs.pop("non_blocking", None):
        token = copies.is_non_blocking.set(True)
        try:
            return _beside(op, tensor, *args, **kwargs)
        finally:
            copies.is_non_blocking.reset(token)
    if tensor.device.type != "npu":
        return op._op_dk(composite, tensor, *args, **kwargs)
    if op is aten._to_copy.default:
        copies.narrow_double(tensor, kwargs)
    if "device" in kwargs:
        kwargs["device"] = numbered(kwargs["device"])
    with block_of(tensor).device:
        return op._op_dk(composite, tensor, *args, **kwargs)


def _interchangeable(*tensors: torch.Tensor) -> bool:
    """Lets `Module.to` keep each parameter's identity, and so the ties between them."""
    return all(t.device.type in ("cpu", "npu") and t.layout is torch.strided for t in tensors)


def _from_meta(tensor: torch.Tensor, /, **options: Any) -> Any:
    """A timing-only run needs no data, so there a meta tensor can move to the device."""
    place = options.get("device")
    if place is not None and place.type == "npu" and current_device().timing_only:
        moved = torch.empty_like(tensor, dtype=options.get("dtype"), device=place)
        block_of(moved).known = False
        return moved
    return aten._to_copy.default._op_dk(_Key.CompositeExplicitAutograd, tensor, **options)


def _translated(
    op: Any, translation: Callable[..., Any], pointwise: bool, /, *args: Any, **kwargs: Any
) -> Any:
    operands = Operands(op, args, kwargs)
    require_in_range(operands)
    try:
        result = modelled.run(operands, translation, pointwise)
    except UnsupportedError:
        # Where a fused or a list op does not apply, the device runs its parts, which may refuse.
        if not (_decomposes(op) or _is_list_op(op)):
            raise
        result = NotImplemented
    if result is not NotImplemented:
        if operands.device.timing_only:
            generic.follow(operands, result)
        return result
    if _decomposes(op) or _is_list_op(op):
        key = _Key.CompositeImplicitAutograd if _decomposes(op) else _Key.CompositeExplicitAutograd
        with operands.device:
            return op._op_dk(key, *args, **kwargs)
    return generic.run(operands)


def _above_autograd(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An op with no derivative of its own is decomposed when a gradient is needed."""
    is_attention = op is aten.scaled_dot_product_attention.default
    has_dropout = is_attention and any(args[4:5])
    if has_dropout or needs_grad([*args, *kwargs.values()]):
        if is_attention and (fused := attention.differentiable(*args, **kwargs)) is not None:
            return fused
        return op._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs)
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args, **kwargs)
