"""`torch.compile` with a backend that would build kernels for the device. Ops run one by one."""

import warnings
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch

from npusim.base.errors import NpusimWarning
from npusim.frontends.pytorch.wrapping import wrap

_BACKENDS = (None, "inductor", "npu", "npugraph_ex", "npugraphs")


def install() -> None:
    wrap(torch, "compile", _compiled)


def backend(graph: Callable[..., Any], example_inputs: Any = None) -> Callable[..., Any]:
    @wraps(graph)
    def op_by_op(*args: Any, **kwargs: Any) -> Any:
        message = (
            "torch.compile runs op by op here: fusion is not modelled, so the times are those of "
            "eager mode"
        )
        warnings.warn(message, NpusimWarning, stacklevel=1)
        return graph(*args, **kwargs)

    return op_by_op


def _compiled(original: Any, model: Any = None, **options: Any) -> Any:
    """Nothing is traced, as the graph would hold the ops that the model itself runs."""
    if options.get("disable") or options.get("backend") not in (*_BACKENDS, backend):
        return original(model, **options)
    if model is None:
        return partial(_compiled, original, **options)
    if not isinstance(model, torch.nn.Module):
        return backend(model)
    # This gives the wrapper that scripts expect, with the model as its `_orig_mod`.
    wrapper: Any = torch.compiler.disable(model)  # type: ignore[no-untyped-call]
    wrapper.forward = backend(wrapper.forward)
    return wrapper
