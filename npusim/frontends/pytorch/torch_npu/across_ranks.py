"""Matmuls that the vendor fuses with a collective. Here the two run one after the other."""

import warnings
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from npusim.base.errors import NpusimWarning
from npusim.frontends.pytorch.torch_npu.fused_functions import without_unmodelled

_HINTS = ("comm_turn", "comm_mode")


def _group(function: str, hcom: str, size: int | None, options: dict[str, Any]) -> Any:
    if (reduce_op := options.pop("reduce_op", "sum")) != "sum":
        raise RuntimeError(f"{function}: reduce_op is {reduce_op!r}; only 'sum' is supported")
    without_unmodelled(function, options, {name: None for name in options if name not in _HINTS})
    group = named_group(function, hcom, size)
    message = f"{function} is timed as a matmul and a collective in turn; the chip overlaps them"
    warnings.warn(message, NpusimWarning, stacklevel=3)
    return group


def named_group(function: str, hcom: str, size: int | None) -> Any:
    groups = {name: group for group, name in dist.distributed_c10d._world.pg_names.items()}
    if (group := groups.get(hcom)) is None:  # type: ignore[call-overload]
        raise RuntimeError(f"{function}: no group is named {hcom!r}; use get_hccl_comm_name")
    if size not in (None, group.size()):
        raise RuntimeError(f"{function}: world_size is {size}, but the group has {group.size()}")
    return group


def _matmul(x1: Tensor, x2: Tensor, bias: Tensor | None) -> Tensor:
    return torch.nn.functional.linear(
        x1.detach(), x2.detach().T, bias if bias is None else bias.data
    )


def npu_mm_all_reduce_base(
    x1: Tensor,
    x2: Tensor,
    hcom: str,
    *,
    bias: Tensor | None = None,
    x3: Tensor | None = None,
    **options: Any,
) -> Tensor:
    """Each rank adds its `bias` and `x3` before the sum."""
    group = _group("npu_mm_all_reduce_base", hcom, None, options)
    result = _matmul(x1, x2, bias)
    dist.all_reduce(result if x3 is None else result.add_(x3.detach()), group=group)
    return result


def npu_all_gather_base_mm(
    self: Tensor,
    x2: Tensor,
    hcom: str,
    world_size: int,
    *,
    bias: Tensor | None = None,
    gather_output: bool = True,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    group = _group("npu_all_gather_base_mm", hcom, world_size, options)
    gathered = self.new_empty(world_size * len(self), *self.shape[1:])
    group.all_gather_single(gathered, self).wait()
    return _matmul(gathered, x2, bias), gathered if gather_output else self.new_empty(0)


def npu_mm_reduce_scatter_base(
    self: Tensor,
    x2: Tensor,
    hcom: str,
    world_size: int,
    *,
    bias: Tensor | None = None,
    **options: Any,
) -> Tensor:
    group = _group("npu_mm_reduce_scatter_base", hcom, world_size, options)
    if len(self) % world_size:
        raise RuntimeError(f"{world_size} ranks cannot share {len(self)} rows equally")
    result = self.new_empty(len(self) // world_size, x2.shape[1])
    group.reduce_scatter_single(result, _matmul(self, x2, bias)).wait()
    return result
