"""What PyTorch's optimisers launch."""

from typing import Any

from npusim.base.tensor import Tensor
from npusim.frontends.pytorch.translation import Launcher, aten, translates
from npusim.ops.promotion import CORE_FLOATS


@translates(aten._fused_adamw_.default)
def fused_adamw(
    launch: Launcher,
    parameters: list[Tensor],
    grads: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    largest_squares: list[Tensor],
    steps: list[Tensor],
    *,
    amsgrad: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    **settings: Any,
) -> Any:
    """One kernel for each parameter, which reads its step on the device."""
    if amsgrad or grad_scale or found_inf or any(p.dtype not in CORE_FLOATS for p in parameters):
        return NotImplemented
    device = launch.device
    for *tensors, step in zip(parameters, means, squares, grads, steps, strict=True):
        count = 1 if device.timing_only else int(device.memory.array(step).item())
        launch("ApplyAdamWV2", *tensors, count, **settings)
    return launch.out
