"""One step of AdamW, in place, as one kernel."""

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous, copy_into
from npusim.ops.promotion import CORE_FLOATS
from npusim.ops.registry import op


def _register(kernel: str) -> None:
    @op(kernel)
    def apply(
        plan: Plan,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        grad: Tensor,
        step: int = 1,
        lr: float = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        weight_decay: float = 1e-2,
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> list[Tensor]:
        """`step` counts from 1, and includes this one."""
        tensors = {"var": var, "m": m, "v": v, "grad": grad}
        checks.require_tensors(**tensors)
        for name, tensor in tensors.items():
            checks.require_shape(name, tensor, var.shape)
            cause = f"{name} is {tensor.dtype}; use float32, float16 or bfloat16"
            checks.require(tensor.dtype in CORE_FLOATS, cause)
        numbers = {"step": step, "lr": lr, "beta1": beta1, "beta2": beta2, "eps": eps}
        for name, number in {**numbers, "weight_decay": weight_decay}.items():
            checks.require(isinstance(number, int | float), f"{name} must be a number")
        checks.require(step >= 1, f"step is {step}, but steps count from 1")
        checks.require(0 <= beta1 < 1 and 0 <= beta2 < 1, "beta1 and beta2 must lie in [0, 1)")

        def stepped(*tiles: Array) -> tuple[Array, ...]:
            weights, mean, square, slope = tiles
            mean = beta1 * mean + (1 - beta1) * (-slope if maximize else slope)
            square = beta2 * square + (1 - beta2) * slope * slope
            spread = np.sqrt(square / (1 - beta2**step)) + eps
            change = lr / (1 - beta1**step) * mean / spread
            return weights * (1 - lr * weight_decay) - change, mean, square

        states = [contiguous(plan, tensor) for tensor in (var, m, v)]
        plan.launch(kernel, [*states, contiguous(plan, grad)], states, stepped)
        return [copy_into(plan, new, old) for new, old in zip(states, (var, m, v), strict=True)]


_register("ApplyAdamW")
_register("ApplyAdamWV2")
