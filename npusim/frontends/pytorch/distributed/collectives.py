"""Each collective: who gives what to whom, and the op that times it. All use the current stream."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from npusim.base.errors import NpusimError
from npusim.frontends.capturing import recorded
from npusim.frontends.pytorch.distributed.peers import Fold, Parts, Peers
from npusim.frontends.pytorch.labels import call
from npusim.frontends.pytorch.tensor_storage import block_of, describe, torch_error

Tensors = Sequence[Tensor]
_FOLDS: dict[str, Fold] = {"PRODUCT": torch.mul, "MIN": torch.minimum, "MAX": torch.maximum}
_FOLDS |= dict.fromkeys(("SUM", "AVG", "PREMUL_SUM"), torch.add)


class Reduction(NamedTuple):
    name: str
    factor: Any = None


def reduction_of(options: Any) -> Reduction:
    name = "SUM" if options is None else options.reduceOp.op.name
    if name not in _FOLDS:
        raise RuntimeError(f"Cannot use ReduceOp.{name} with HCCL")
    return Reduction(name, options.reduceOp.__getstate__()[1] if name == "PREMUL_SUM" else None)


def timed(op: str, x: Tensor, *args: Any) -> Callable[[], None]:
    def launch() -> None:
        try:
            lowered = [describe(arg) if torch.is_tensor(arg) else arg for arg in (x, *args)]
            call(block_of(x).device, op, *lowered)
        except NpusimError as error:
            raise torch_error(error) from None

    return launch


def _only(peers: Peers, rank: int, tensor: Tensor) -> Parts:
    return [tensor if each == rank else None for each in range(peers.size)]


def _split(peers: Peers, name: str, whole: Tensor, rows: Sequence[int] = ()) -> Tensors:
    """Into parts of so many rows, or into equal ones."""
    if not whole.is_contiguous():
        raise RuntimeError(f"Tensors must be contiguous, and the {name} is not")
    if not rows:
        if whole.numel() % peers.size:
            cause = f"{peers.size} ranks cannot share its {whole.numel()} elements equally"
            raise RuntimeError(f"the {name} has the wrong size: {cause}")
        return whole.view(peers.size, whole.numel() // peers.size).unbind()
    if len(rows) != peers.size or sum(rows) != len(whole):
        cause = f"must be {peers.size} sizes that add up to its {len(whole)} rows"
        raise RuntimeError(f"the splits of the {name}, {list(rows)}, {cause}")
    return whole.split_with_sizes(list(rows))


def _joined(tensors: Tensors) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _sizes(tensors: Tensors) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def _room_for(tensors: Tensors) -> Tensor:
    """HCCL fills one buffer, which the device then copies to each tensor of a list."""
    return tensors[0].new_empty(sum(_sizes(tensors)))


def _hand_out(whole: Tensor, tensors: Tensors) -> None:
    for tensor, part in zip(tensors, whole.split_with_sizes(_sizes(tensors)), strict=True):
        tensor.copy_(part.view(tensor.shape))


def _scaled(x: Tensor, how: Reduction) -> Tensor:
    return x if how.factor is None else x * how.factor


def _averaged(peers: Peers, out: Tensor, how: Reduction) -> None:
    """HCCL has no mean, so the device divides the sum."""
    if how.name == "AVG":
        out.div_(peers.size, rounding_mode=None if out.is_floating_point() else "trunc")


def _is_even(*lists: Tensors) -> bool:
    return len({size for tensors in lists for size in _sizes(tensors)}) == 1


@recorded
def all_reduce(peers: Peers, x: Tensor, how: Reduction) -> None:
    given, launch = _scaled(x, how), timed("HcclAllReduce", x, peers.size, x)
    parts = [given] * peers.size, [x] * peers.size
    peers.exchange(f"all_reduce with {how.name}", *parts, x, launch, _FOLDS[how.name])
    _averaged(peers, x, how)


@recorded
def reduce(peers: Peers, x: Tensor, root: int, how: Reduction) -> None:
    """It is timed as a broadcast, which takes the same links the other way."""
    out, doing = x if peers.rank == root else None, f"reduce with {how.name} to {peers.ranks[root]}"
    parts = _only(peers, root, _scaled(x, how)), [out] * peers.size
    peers.exchange(doing, *parts, out, timed("HcclBroadcast", x, peers.size), _FOLDS[how.name])
    if out is not None:
        _averaged(peers, out, how)


@recorded
def broadcast(peers: Peers, x: Tensor, root: int) -> None:
    parts = [x if peers.rank == root else None] * peers.size, _only(peers, root, x)
    launch = timed("HcclBroadcast", x, peers.size)
    peers.exchange(f"broadcast from {peers.ranks[root]}", *parts, x, launch)


@recorded
def all_gather(peers: Peers, out: Tensor, x: Tensor, sizes: Sequence[int] = ()) -> None:
    takes = _split(peers, "output", out, sizes)
    launch = timed("HcclAllGather", x, peers.size, out)
    if not _is_even(takes):
        launch = timed("HcclAlltoAllV", x, out, peers.size)
    peers.exchange("all_gather", [x] * peers.size, takes, out, launch)


def all_gather_list(peers: Peers, outs: Tensors, x: Tensor) -> None:
    all_gather(peers, whole := _room_for(outs), x, _sizes(outs))
    _hand_out(whole, outs)


@recorded
def reduce_scatter(
    peers: Peers, out: Tensor, x: Tensor, how: Reduction, sizes: Sequence[int] = ()
) -> None:
    gives = _split(peers, "input", _scaled(x, how).contiguous(), sizes)
    launch = timed("HcclReduceScatter", x, peers.size, out)
    if not _is_even(gives):
        launch = timed("HcclAlltoAllV", x, out, peers.size)
    doing = f"reduce_scatter with {how.name}"
    peers.exchange(doing, gives, [out] * peers.size, out, launch, _FOLDS[how.name])
    _averaged(peers, out, how)


def reduce_scatter_list(peers: Peers, out: Tensor, inputs: Tensors, how: Reduction) -> None:
    reduce_scatter(peers, out, _joined(inputs), how, _sizes(inputs))


@recorded
def all_to_all(
    peers: Peers, out: Tensor, x: Tensor, out_rows: Sequence[int], rows: Sequence[int]
) -> None:
    gives, takes = _split(peers, "input", x, rows), _split(peers, "output", out, out_rows)
    launch = timed("HcclAlltoAll", x, peers.size, out)
    if not _is_even(gives, takes):
        launch = timed("HcclAlltoAllV", x, out, peers.size)
    peers.exchange("all_to_all", gives, takes, out, launch)


def all_to_all_list(peers: Peers, outs: Tensors, inputs: Tensors) -> None:
    all_to_all(peers, whole := _room_for(outs), _joined(inputs), _sizes(outs), _sizes(inputs))
    _hand_out(whole, outs)


@recorded
def gather(peers: Peers, outs: Tensors, x: Tensor, root: int) -> None:
    """It is timed as an all-gather, as the root takes in as much."""
    whole, nothing = _room_for(outs or [x] * peers.size), [None] * peers.size
    takes = _split(peers, "list", whole, _sizes(outs)) if outs else nothing
    doing, launch = f"gather to {peers.ranks[root]}", timed("HcclAllGather", x, peers.size, whole)
    peers.exchange(doing, _only(peers, root, x), takes, whole if outs else None, launch)
    if outs:
        _hand_out(whole, outs)


@recorded
def scatter(peers: Peers, out: Tensor, inputs: Tensors, root: int) -> None:
    """It is timed as an all-to-all, as the root gives out as much."""
    whole = _joined(inputs) if inputs else _room_for([out] * peers.size)
    gives = _split(peers, "list", whole, _sizes(inputs)) if inputs else [None] * peers.size
    doing, launch = (
        f"scatter from {peers.ranks[root]}",
        timed("HcclAlltoAllV", whole, out, peers.size),
    )
    peers.exchange(doing, gives, _only(peers, root, out), out, launch)


def barrier(peers: Peers, token: Tensor) -> None:
    nothing, launch = [None] * peers.size, timed("HcclAllReduce", token, peers.size, token)
    peers.exchange("barrier", nothing, nothing, token, launch)
