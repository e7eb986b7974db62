"""`torch.npu.amp`."""

from functools import partial
from typing import Any

import torch
from torch.amp.grad_scaler import OptState

from npusim.frontends.lacking import lacking_attribute

__getattr__ = partial(lacking_attribute, "torch.npu.amp")
custom_fwd = partial(torch.amp.custom_fwd, device_type="npu")
custom_bwd = partial(torch.amp.custom_bwd, device_type="npu")


class autocast(torch.autocast):
    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)


class GradScaler(torch.GradScaler):
    """Unless it is `dynamic`, the scale stays as it is and no step is skipped."""

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
        *sixth: bool,
        dynamic: bool = True,
    ) -> None:
        if sixth:
            # The vendor's order. Alone, a fifth argument has always been `enabled` here.
            dynamic, (enabled,) = enabled, sixth
        super().__init__("npu", init_scale, growth_factor, backoff_factor, growth_interval, enabled)
        self._dynamic = dynamic

    def unscale_(self, optimizer: torch.optim.Optimizer) -> None:
        """PyTorch inverts the scale in float64, which only the AI CPU has."""
        state = self._per_optimizer_states[id(optimizer)] if self._enabled else {}
        if state.get("stage") is not OptState.READY:
            return super().unscale_(optimizer)
        scale, _ = self._check_scale_growth_tracker("unscale_")
        inverse, found = scale.reciprocal(), torch.zeros_like(scale)
        if self._dynamic:
            flags = self._unscale_grads_(optimizer, inverse, found, False)
        else:
            flags = {scale.device: found}
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        parameter.grad.mul_(inverse)
        state.update(found_inf_per_device=flags, stage=OptState.UNSCALED)

    def update(self, new_scale: float | torch.Tensor | None = None) -> None:
        if self._enabled and not self._dynamic and new_scale is None:
            self._per_optimizer_states.clear()
        else:
            super().update(new_scale)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({"dynamic": self._dynamic} if self._enabled else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._dynamic = state_dict.get("dynamic", self._dynamic)
