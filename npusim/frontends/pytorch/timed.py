"""Ops whose values come from the host, but whose time has a model of its own."""

from typing import Any

import torch

from npusim.base.errors import RefusedError
from npusim.frontends.pytorch.labels import call
from npusim.frontends.pytorch.operands import Operands
from npusim.frontends.pytorch.tensor_storage import to_descriptor

aten = torch.ops.aten


def time_by_model(operands: Operands, result: Any) -> bool:
    """Add the op's call to the trace, if a model takes it."""
    args = operands.args
    # The indices are those of `transposed`, which has no model.
    if operands.op is aten.convolution.default and not args[6]:
        name, tensors = "aclnnConvolution", [*args[:2], result]
    elif operands.op is aten.convolution_backward.default and not args[7]:
        wanted = [
            each if is_wanted else None for each, is_wanted in zip(result, args[10], strict=True)
        ]
        name, tensors = "aclnnConvolutionBackward", [*args[:3], *wanted[:2]]
    else:
        return False
    try:
        call(operands.device, name, *(t if t is None else to_descriptor(t)[1] for t in tensors))
    except RefusedError:
        return False
    return True
