"""Collectives, as one rank makes them. Values are those of ranks that all hold the same input."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.limits import MAX_RANKS
from npusim.base.tensor import Shape, Tensor
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused.hosted import Hosted, hosted
from npusim.ops.movement import contiguous
from npusim.ops.registry import op


def _launch(
    plan: Plan,
    kernel: str,
    x: Tensor,
    ranks: int,
    shape: Shape,
    out: Tensor | None,
    values: Callable[[Any], Any],
    **attributes: int,
) -> Hosted:
    """A group of one rank launches nothing."""
    out = out or plan.output(shape, x.dtype)
    fits = out.dtype is x.dtype and out.elements == int(np.prod(shape))
    checks.require(fits, f"out must have the dtype of x, and as many elements as {list(shape)}")
    if ranks > 1:
        plan.launch(kernel, [contiguous(plan, x)], [out], ranks=ranks, **attributes)
    return hosted(plan, [out], lambda read: [values(read(x))])


def _check(x: Tensor, ranks: int, is_cut: bool = False) -> Shape:
    """Gives the shape of `x`, with at least one axis."""
    checks.require_tensors(x=x)
    is_valid = type(ranks) is int and 1 <= ranks <= MAX_RANKS
    checks.require(is_valid, f"ranks is {ranks}; give a whole number from 1 to {MAX_RANKS}")
    cause = f"x has {x.elements} elements, which {ranks} ranks cannot share equally"
    checks.require(not is_cut or x.elements % ranks == 0, cause)
    return x.shape or (1,)


def _first_part(values: Any, ranks: int) -> Any:
    return values.reshape(ranks, -1)[0]


@op("HcclAllReduce")
def all_reduce(plan: Plan, x: Tensor, ranks: int, out: Tensor | None = None) -> Hosted:
    _check(x, ranks)
    return _launch(plan, "HcomAllReduce", x, ranks, x.shape, out, lambda v: v * np.array(ranks))


@op("HcclAllGather")
def all_gather(plan: Plan, x: Tensor, ranks: int, out: Tensor | None = None) -> Hosted:
    rows, *rest = _check(x, ranks)
    shape = ranks * rows, *rest
    return _launch(plan, "HcomAllGather", x, ranks, shape, out, lambda v: np.tile(v.ravel(), ranks))


@op("HcclReduceScatter")
def reduce_scatter(plan: Plan, x: Tensor, ranks: int, out: Tensor | None = None) -> Hosted:
    rows, *rest = _check(x, ranks, is_cut=True)
    shape = (x.elements // ranks,) if rows % ranks else (rows // ranks, *rest)
    return _launch(
        plan,
        "HcomReduceScatter",
        x,
        ranks,
        shape,
        out,
        lambda v: _first_part(v, ranks) * np.array(ranks),
    )


@op("HcclAlltoAll")
def all_to_all(plan: Plan, x: Tensor, ranks: int, out: Tensor | None = None) -> Hosted:
    _check(x, ranks, is_cut=True)
    return _launch(
        plan,
        "HcomAllToAll",
        x,
        ranks,
        x.shape,
        out,
        lambda v: np.tile(_first_part(v, ranks), ranks),
    )


@op("HcclAlltoAllV")
def uneven_all_to_all(plan: Plan, x: Tensor, out: Tensor, ranks: int) -> Hosted:
    """Timing alone. The parts are taken to be equal, and as large as the larger side has them."""
    _check(x, ranks)
    if ranks > 1 and (x.elements or out.elements):
        larger = max(x, out, key=lambda tensor: tensor.size_bytes)
        plan.launch("HcomAllToAll", [contiguous(plan, larger)], [larger], ranks=ranks)
    return hosted(plan, [out], lambda read: [None])


@op("HcclBroadcast")
def broadcast(plan: Plan, x: Tensor, ranks: int) -> Hosted:
    _check(x, ranks)
    return _launch(plan, "HcomBroadcast", x, ranks, x.shape, x, lambda v: None)


@op("HcclSend")
def send(plan: Plan, x: Tensor, rank: int = 0, peer: int = 1) -> Hosted:
    """Ranks are numbered across cards and servers."""
    checks.require_tensors(x=x)
    plan.launch("HcomSend", [contiguous(plan, x)], [], rank=rank, peer=peer)
    return hosted(plan, [], lambda read: [])


@op("HcclRecv")
def receive(plan: Plan, x: Tensor, rank: int = 0, peer: int = 1) -> Hosted:
    checks.require_tensors(x=x)
    plan.launch("HcomReceive", [x], [x], rank=rank, peer=peer)
    return hosted(plan, [x], lambda read: [None])


def _register_routing(name: str) -> None:
    @op(f"aclnn{name}")
    def route(plan: Plan, x: Tensor, top_k: int, ranks: int) -> Hosted:
        """Timing alone. `x` stands for this rank's tokens, each of which has `top_k` experts."""
        _check(x, ranks)
        checks.require(top_k > 0, f"top_k is {top_k}; give 1 or more")
        if ranks > 1:
            plan.launch(name, [contiguous(plan, x)], [], top_k=top_k, ranks=ranks)
        return hosted(plan, [], lambda read: [])


_register_routing("MoeDistributeDispatchV2")
_register_routing("MoeDistributeCombineV2")
