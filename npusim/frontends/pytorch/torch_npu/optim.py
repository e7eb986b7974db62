"""`torch_npu.optim`: an optimizer that joins its tensors, so that a step is a few large kernels."""

from collections import defaultdict
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from npusim.frontends.lacking import lacking_attribute

__getattr__ = partial(lacking_attribute, "torch_npu.optim")
_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")


def _joined(tensors: list[Tensor]) -> Tensor:
    """One flat tensor, of which these become views unless they already are."""
    first, sizes = tensors[0], [tensor.numel() for tensor in tensors]
    offset, storage = int(first.storage_offset()), first.untyped_storage()
    for tensor in tensors:
        is_next = tensor.untyped_storage() is storage and tensor.storage_offset() == offset
        if not (is_next and tensor.is_contiguous()):
            break
        offset += tensor.numel()
    else:
        return first.detach().as_strided((sum(sizes),), (1,))
    flat = torch.cat([tensor.detach().flatten() for tensor in tensors])
    for tensor, part in zip(tensors, flat.split(sizes), strict=True):  # type: ignore[no-untyped-call]
        tensor.data = part.view(tensor.shape)
    return flat


class NpuFusedAdamW(torch.optim.AdamW):
    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)

    def _batches(self, group: dict[str, Any]) -> list[list[Any]]:
        """The parameters that have gradients, in lists that can be joined."""
        batches = defaultdict(list)
        for parameter in group["params"]:
            if parameter.grad is not None:
                steps = float(self.state.get(parameter, {}).get("step", 0))
                batches[parameter.dtype, steps].append(parameter)
        return list(batches.values())

    def _gradients(self) -> list[Tensor]:
        batches = (batch for group in self.param_groups for batch in self._batches(group))
        return [_joined([parameter.grad for parameter in batch]) for batch in batches]

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for batch in self._batches(group):
                    self._update(group, batch)
        return loss

    def _update(self, group: dict[str, Any], batch: list[Any]) -> None:
        names = _MOMENTS if group["amsgrad"] else _MOMENTS[:2]
        for parameter in batch:
            if not self.state[parameter]:
                self.state[parameter] = {name: torch.zeros_like(parameter) for name in names}
        states = [self.state[parameter] for parameter in batch]
        moments = [
            [_joined([s[name] for s in states])] if name in names else [] for name in _MOMENTS
        ]
        step = torch.tensor(float(states[0].get("step", 0)), device="cpu")
        options = {name: group[name] for name in ("amsgrad", "lr", "weight_decay", "eps")}
        beta1, beta2 = group["betas"]
        options.update(beta1=beta1, beta2=beta2, foreach=False, maximize=False)
        tensors: Any = [_joined(batch)], [_joined([p.grad for p in batch])], *moments, [step]
        adamw(*tensors, **options)
        for state in states:
            state["step"] = step.clone()

    def zero_grad(self, set_to_none: bool = False) -> None:
        if set_to_none:
            raise ValueError("a fused optimizer keeps its gradients; leave set_to_none out")
        for gradient in self._gradients():
            gradient.zero_()

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> Tensor:
        gradients = self._gradients()
        norm = torch.nn.utils.get_total_norm(gradients, norm_type)
        for gradient in gradients:
            gradient.mul_((max_norm / (norm + 1e-6)).clamp(max=1))
        return norm
