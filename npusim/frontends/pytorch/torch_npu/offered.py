"""Every `npu_*` function by name, which is also its name under `torch.ops.npu`."""

from collections.abc import Callable
from typing import Any

import torch

from npusim.frontends.pytorch.torch_npu import (
    across_experts,
    across_ranks,
    attention_functions,
    casts,
    composites,
    formats,
    older_ops,
)
from npusim.frontends.pytorch.torch_npu.fused_functions import declared_function
from npusim.ops.registry import all_ops

_MODULES = across_experts, across_ranks, attention_functions, casts, composites, formats, older_ops
_functions = {
    name: function
    for module in _MODULES
    for name, function in vars(module).items()
    if name.startswith(("npu_", "_npu_"))
}


def offer() -> dict[str, Callable[..., Any]]:
    for op in all_ops().values():
        if op.npu and op.npu not in _functions:
            _functions[op.npu] = declared_function(op)
    for name, function in _functions.items():
        vars(function)["default"] = function
        setattr(torch.ops.npu, name, function)
    return _functions
