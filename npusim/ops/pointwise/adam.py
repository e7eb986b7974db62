"""One step of AdamW, in place, as one kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.ops import checks
from npusim.ops.movement import contiguous, copy_into
from npusim.ops.pointwise.entry import CHAIN_NOTE
from npusim.ops.promotion import CORE_FLOATS
from npusim.ops.registry import op

_UPDATE = "muls*7 mul*2 add*3 adds sqrt div"
# The older kernel gets its settings as tensors, and works on them a whole tile at a time.
_CHAINS = {"ApplyAdamW": f"duplicate*8 mul*6 sub*4 div*2 {_UPDATE}", "ApplyAdamWV2": _UPDATE}
KERNELS = tuple(_CHAINS)


def update(
    plan: Plan,
    kernel: str,
    function: Callable[..., Any],
    states: Sequence[Tensor],
    grad: Tensor,
) -> None:
    """Add a kernel whose `function` maps the states, then the gradient, to the new states."""
    formula = Formula(kernel, function, _CHAINS[kernel], kernel == "ApplyAdamW", temporaries=2)
    elementwise(plan, formula, [*states, grad], states)
    plan.note(CHAIN_NOTE)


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
        update(plan, kernel, stepped, states, contiguous(plan, grad))
        return [copy_into(plan, new, old) for new, old in zip(states, (var, m, v), strict=True)]


for _kernel in KERNELS:
    _register(_kernel)
