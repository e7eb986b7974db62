"""Keeps weights out of host memory in a timing-only run.

Untouched pages take no memory, whether they are newly allocated or map a checkpoint. So a model
can be larger than the host, as long as nothing fills or copies its weights on the CPU.
"""

import os
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from npusim.base.errors import NpusimWarning
from npusim.device import current_device
from npusim.frontends.pytorch import known
from npusim.frontends.pytorch.operands import mapped, tensors_in
from npusim.frontends.pytorch.translation import aten
from npusim.frontends.pytorch.wrapping import wrap

_COPYING = (aten._to_copy.default, aten.clone.default, aten.cat.default, aten.stack.default)


def install() -> None:
    for name in ("normal_", "uniform_"):
        wrap(torch.nn.Parameter, name, _initialised)
    for name in ("to", "half", "bfloat16", "float", "load_state_dict"):
        wrap(torch.nn.Module, name, _without_copies)


@cache
def adapt_transformers(modeling_utils: Any) -> None:
    model = modeling_utils.PreTrainedModel
    model.from_pretrained = model.from_pretrained.__func__
    wrap(model, "from_pretrained", _loaded)
    model.from_pretrained = classmethod(model.from_pretrained)


def _is_skipped(tensor: torch.Tensor) -> bool:
    if known.is_index(tensor) or not known.is_weight_sized(tensor):
        return False
    message = "in a timing-only run, large parameters on the CPU are left uninitialised"
    warnings.warn(message, NpusimWarning, stacklevel=1)
    return True


def _initialised(original: Any, parameter: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    if parameter.is_cpu and current_device().timing_only and _is_skipped(parameter):
        return parameter
    return original(parameter, *args, **kwargs)


def _without_copies(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    is_needed = current_device().timing_only and _get_current_dispatch_mode() is None
    with _SkipCopies() if is_needed else nullcontext():  # type: ignore[no-untyped-call]
        return original(*args, **kwargs)


def _loaded(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    # Its threads would miss this thread's mode and device, and allocate in no fixed order.
    with patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"):
        return _without_copies(original, *args, **kwargs)


class _SkipCopies(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """A cast, a copy or a join of weights on the CPU only allocates its result."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # PyTorch would import its compiler, which takes seconds.
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        place = kwargs.get("device") or torch.device("cpu")
        if place.type == "cpu" and all(t.is_cpu and not t.is_sparse for t in tensors_in(args)):
            if op is aten.copy_.default and _is_skipped(args[0]):
                return args[0]
            if op in _COPYING and sum(t.numel() for t in tensors_in(args)) >= known.LEAST_WEIGHTS:
                shapes = mapped(lambda t: t.to("meta") if torch.is_tensor(t) else t, args)
                result = op(*shapes, **{k: v for k, v in kwargs.items() if k != "device"})
                if _is_skipped(result):
                    return torch.empty_like(result, device="cpu")
        return op(*args, **kwargs)
