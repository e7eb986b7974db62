"""Tokens to the ranks that hold their experts, and back. The host computes the values."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from npusim.frontends.capturing import recorded
from npusim.frontends.pytorch.distributed.collectives import timed
from npusim.frontends.pytorch.distributed.peers import Peers, holding, keeps, values_in
from npusim.frontends.pytorch.torch_npu.across_ranks import named_group
from npusim.frontends.pytorch.torch_npu.fused_functions import without_unmodelled

# Without ranks for shared experts or a tensor-parallel group, these change nothing.
_HINTS = {"comm_alg", "group_tp", "tp_world_size", "tp_rank_id", "shared_expert_num"}
_HINTS |= {"tp_send_counts", "expand_scales"}
_MOST_TOKENS, _MOST_CHOICES, _ASSIST_WORDS = 512, 16, 128
_DYNAMIC_QUANT, _INT8_MAX = 2, 127


class _Routing:
    """Every rank's choices of experts, and which of them fall to this rank."""

    def __init__(
        self,
        function: str,
        ids: Tensor,
        group: str,
        size: int,
        rank: int,
        experts: int,
        **options: Any,
    ) -> None:
        self._function = function
        self.peers: Peers = named_group(function, group, size).peers
        mask, all_tokens = options.pop("x_active_mask", None), options.pop("global_bs", 0)
        without_unmodelled(function, options, {n: None for n in options if n not in _HINTS})
        self.require(ids.dtype is torch.int32 and ids.dim() == 2, "expert_ids must be 2-d int32")
        self.tokens, self.choices = ids.shape
        self.require(0 < self.tokens <= _MOST_TOKENS, f"give 1 to {_MOST_TOKENS} tokens")
        self.require(
            0 < self.choices <= _MOST_CHOICES, f"give 1 to {_MOST_CHOICES} experts a token"
        )
        self.require(rank == self.peers.rank, f"ep_rank_id is {rank}, not {self.peers.rank}")
        self.require(experts > 0 == experts % size, f"{size} ranks cannot share {experts} experts")
        if all_tokens not in (0, size * self.tokens):
            raise NotImplementedError(f"npusim does not model batches that differ in {function}")
        self.experts, self.own_experts = experts, experts // size
        self.capacity = size * self.tokens * min(self.own_experts, self.choices)
        self.gathered = [self.gather(each) for each in (ids, mask) if each is not None]

    def require(self, holds: bool, cause: str) -> None:
        if not holds:
            raise RuntimeError(f"{self._function}: {cause}")

    def check_tokens(self, x: Tensor, rows: int) -> None:
        is_valid = x.dtype in (torch.float16, torch.bfloat16) and x.dim() == 2 and len(x) == rows
        self.require(is_valid, f"the tokens must be {rows} rows of float16 or bfloat16")

    def gather(self, x: Tensor, launch: Callable[[], None] = lambda: None) -> Tensor:
        whole = x.new_empty(self.peers.size, *x.shape)
        self.peers.exchange(self._function, [x] * len(whole), whole.unbind(), whole, launch)
        return whole

    @cached_property
    def arrivals(self) -> tuple[Tensor, Tensor]:
        """The choices that come here, by expert and then by sender; and the expert of each."""
        ids, *masks = map(values_in, self.gathered)
        is_active = masks[0].view(*ids.shape[:2], -1) if masks else torch.tensor(True, device="cpu")
        is_valid = (ids >= 0) & (ids < self.experts) | ~is_active
        self.require(bool(is_valid.all()), f"expert_ids must be from 0 to {self.experts - 1}")
        local = (ids - self.peers.rank * self.own_experts).flatten().long()
        here = is_active.expand_as(ids).flatten() & (local >= 0) & (local < self.own_experts)
        experts, order = local[here].sort(stable=True)
        self.require(len(order) <= self.capacity, "a token may choose an expert only once")
        return here.nonzero()[order, 0], experts


def _fill(out: Tensor, sources: list[Tensor], compute: Callable[[], Tensor]) -> Tensor:
    if keeps(out, [holding(*sources)]):
        values = compute()
        values_in(out).zero_()[: len(values)] = values
    return out


@recorded
def npu_moe_distribute_dispatch_v2(
    x: Tensor,
    expert_ids: Tensor,
    group_ep: str,
    ep_world_size: int,
    ep_rank_id: int,
    moe_expert_num: int,
    *,
    expert_scales: Tensor | None = None,
    quant_mode: int = 0,
    expert_token_nums_type: int = 1,
    **options: Any,
) -> tuple[Tensor, ...]:
    """What is meant only for the combine is zeros, as that finds the tokens' way by itself."""
    group = group_ep, ep_world_size, ep_rank_id, moe_expert_num
    routing = _Routing("npu_moe_distribute_dispatch_v2", expert_ids, *group, **options)
    routing.check_tokens(x, routing.tokens)
    routing.require(quant_mode in (0, _DYNAMIC_QUANT), f"quant_mode is {quant_mode}; give 0 or 2")
    launch = timed("aclnnMoeDistributeDispatchV2", x, routing.choices, ep_world_size)
    everyone, rows = routing.gather(x, launch), routing.capacity

    def tokens() -> Tensor:
        return values_in(everyone).flatten(0, 1)[routing.arrivals[0] // routing.choices]

    def scales() -> Tensor:
        return tokens().float().abs().amax(1) / _INT8_MAX

    def quantised() -> Tensor:
        return (tokens() / scales()[:, None]).nan_to_num().round()

    def counts() -> Tensor:
        choices, experts = routing.arrivals
        pairs = experts * ep_world_size + choices // expert_ids.numel()
        return pairs.bincount(minlength=moe_expert_num)

    def by_expert() -> Tensor:
        found = counts().view(-1, ep_world_size).sum(1)
        return found if expert_token_nums_type else found.cumsum(0)

    def result(shape: Any, dtype: torch.dtype, compute: Any = None, *more: Tensor) -> Tensor:
        out = x.new_empty(shape, dtype=dtype)
        return _fill(out, [*routing.gathered, *more], compute or (lambda: values_in(out).zero_()))

    kind, expand = (torch.int8, quantised) if quant_mode else (x.dtype, tokens)
    return (
        result((rows, x.shape[1]), kind, expand, everyone),
        result(rows, torch.float32, quant_mode and scales, everyone),
        result(rows * _ASSIST_WORDS, torch.int32),
        result(routing.own_experts, torch.int64, by_expert),
        result(moe_expert_num, torch.int32, lambda: counts().cumsum(0)),
        result(0, torch.int32),
        result(0 if expert_scales is None else rows, torch.float32),
    )


@recorded
def npu_moe_distribute_combine_v2(
    expand_x: Tensor,
    expert_ids: Tensor,
    assist_info_for_combine: Tensor,
    ep_send_counts: Tensor,
    expert_scales: Tensor,
    group_ep: str,
    ep_world_size: int,
    ep_rank_id: int,
    moe_expert_num: int,
    **options: Any,
) -> Tensor:
    group = group_ep, ep_world_size, ep_rank_id, moe_expert_num
    routing = _Routing("npu_moe_distribute_combine_v2", expert_ids, *group, **options)
    routing.check_tokens(expand_x, routing.capacity)
    is_valid = expert_scales.dtype is torch.float32 and expert_scales.shape == expert_ids.shape
    routing.require(is_valid, "expert_scales must be float32, in the shape of expert_ids")
    weights, out = (
        routing.gather(expert_scales),
        expand_x.new_empty(routing.tokens, *expand_x.shape[1:]),
    )
    total, shares = weights.new_empty(out.shape), weights.new_empty(ep_world_size, *out.shape)

    def weighted() -> Tensor:
        choices, sums = routing.arrivals[0], values_in(shares).zero_()
        terms = values_in(expand_x)[: len(choices)] * values_in(weights).view(-1, 1)[choices]
        sums.flatten(0, 1).index_add_(0, choices // routing.choices, terms)
        return sums.clone()

    parts = _fill(shares, [*routing.gathered, weights, expand_x], weighted).unbind()
    launch = timed("aclnnMoeDistributeCombineV2", out, routing.choices, ep_world_size)
    routing.peers.exchange("combine", parts, [total] * len(parts), total, launch, torch.add)
    return _fill(out, [total], lambda: values_in(total))
