"""PyTorch's process group for `hccl`. Its collectives run in order on a stream of its own."""

from collections.abc import Callable, Hashable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from npusim.frontends.cards import check_count
from npusim.frontends.pytorch import streams
from npusim.frontends.pytorch.distributed import collectives as c
from npusim.frontends.pytorch.distributed.collectives import reduction_of
from npusim.frontends.pytorch.distributed.peers import Peers
from npusim.frontends.pytorch.distributed.wire import Wire
from npusim.frontends.pytorch.distributed.work import Barrier, Transfer, Work
from npusim.frontends.pytorch.operands import mapped, tensors_in
from npusim.frontends.pytorch.streams import Stream, current_stream
from npusim.frontends.pytorch.tensor_storage import mixing
from npusim.frontends.ranks import report_at_exit, role

# A script's own limit is meant for a chip, and a simulated rank is far slower.
_LEAST_TIMEOUT = timedelta(minutes=30)
_Tensors = list[Tensor]


def create_group(given: Any, options: Any) -> "Group":
    ranks = list(given.global_ranks_in_group or range(given.group_size))
    rank, wire = ranks[given.group_rank], None
    if not role.stands_for_all:
        check_count("the size of a process group", len(ranks))
        report_at_exit(rank)
        world = dist.group.WORLD if given.global_ranks_in_group else None
        wire = world.peers.wire if isinstance(world, Group) else None
        wire = wire or Wire(given.store, rank, ranks, max(given.timeout, _LEAST_TIMEOUT))
    return Group(Peers(given.group_id, given.group_rank, ranks, wire))


class Group(dist.ProcessGroup):
    # PyTorch asks this of a group's backend, which here is the group.
    supports_splitting = supports_coalescing = False
    # The `device_id` that it was made with.
    place: torch.device | None = None

    def __init__(self, peers: Peers) -> None:
        super().__init__(peers.rank, peers.size)  # type: ignore[call-arg]
        self.peers, self._description = peers, ""
        self._streams: dict[Hashable, Stream] = {}

    def getBackendName(self) -> str:
        return "hccl"

    def getGroupName(self) -> str:
        return self.peers.name

    def setGroupName(self, name: str) -> None:
        self.peers.name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_hccl_comm_name(self, rank: int, init_comm: bool = True) -> str:
        return self.peers.name

    def _get_backend_name(self) -> str:
        return "hccl"

    @property
    def _device_types(self) -> list[torch.device]:
        config = dist.distributed_c10d._world.pg_backend_config.get(self, "npu:hccl")
        return [torch.device(pair.partition(":")[0]) for pair in config.split(",")]

    def _get_backend(self, device: torch.device) -> Any:
        if torch.device(device.type) not in self._device_types:
            raise RuntimeError(f"No backend type associated with device type {device.type}")
        return self

    def _stream_for(self, tensors: _Tensors, purpose: Hashable = None) -> Stream | None:
        place = tensors[0].device
        self._get_backend(place)
        if others := [tensor.device for tensor in tensors if tensor.device != place]:
            raise mixing(place, others[0])
        if place.type == "cpu":
            return None
        if (place, purpose) not in self._streams:
            self._streams[place, purpose] = Stream(place)
        return self._streams[place, purpose]

    def _queue(self, function: Callable[..., None], *calls: Any, kind: type[Work] = Work) -> Work:
        """Each of `calls` holds the arguments for `function`, with what it writes first."""
        stream = self._stream_for(tensors_in(calls))
        if stream:
            stream.wait_stream(current_stream(stream.device))
        with streams.stream(stream), torch.no_grad():
            for arguments in mapped(lambda t: t.data if torch.is_tensor(t) else t, calls):
                function(self.peers, *arguments)
        return kind(stream, tensors_in([arguments[0] for arguments in calls]))

    def allreduce(self, tensors: _Tensors, opts: Any = None) -> Work:  # type: ignore[override]
        return self._queue(c.all_reduce, *((x, reduction_of(opts)) for x in tensors_in(tensors)))

    def reduce(self, tensors: _Tensors, opts: Any) -> Work:  # type: ignore[override]
        return self._queue(c.reduce, (*tensors, opts.rootRank, reduction_of(opts)))

    def broadcast(self, tensors: _Tensors, opts: Any = None) -> Work:  # type: ignore[override]
        return self._queue(c.broadcast, (*tensors, opts.rootRank if opts else 0))

    def allgather(self, outs: list[_Tensors], inputs: _Tensors, opts: Any = None) -> Work:  # type: ignore[override]
        return self._queue(c.all_gather_list, *zip(outs, inputs, strict=True))

    def all_gather_single(self, out: Tensor, x: Tensor, opts: Any = None) -> Work:
        return self._queue(c.all_gather, (out, x))

    def all_gather_single_coalesced(
        self, outs: _Tensors, inputs: _Tensors, opts: Any = None
    ) -> Work:
        return self._queue(c.all_gather, *zip(outs, inputs, strict=True))

    def reduce_scatter(self, outs: _Tensors, inputs: list[_Tensors], opts: Any = None) -> Work:  # type: ignore[override]
        return self._queue(c.reduce_scatter_list, (*outs, *inputs, reduction_of(opts)))

    def reduce_scatter_single(self, out: Tensor, x: Tensor, opts: Any = None) -> Work:
        return self._queue(c.reduce_scatter, (out, x, reduction_of(opts)))

    def reduce_scatter_single_coalesced(
        self, outs: _Tensors, inputs: _Tensors, opts: Any = None
    ) -> Work:
        pairs = zip(outs, inputs, strict=True)
        return self._queue(c.reduce_scatter, *((*pair, reduction_of(opts)) for pair in pairs))

    def alltoall(self, outs: _Tensors, inputs: _Tensors, opts: Any = None) -> Work:
        return self._queue(c.all_to_all_list, (outs, inputs))

    def all_to_all_single(
        self, out: Tensor, x: Tensor, out_rows: list[int], rows: list[int], opts: Any = None
    ) -> Work:
        return self._queue(c.all_to_all, (out, x, out_rows, rows))

    def gather(self, outs: list[_Tensors], inputs: _Tensors, opts: Any) -> Work:  # type: ignore[override]
        return self._queue(c.gather, (tensors_in(outs), *inputs, opts.rootRank))

    def scatter(self, outs: _Tensors, inputs: list[_Tensors], opts: Any) -> Work:  # type: ignore[override]
        return self._queue(c.scatter, (*outs, tensors_in(inputs), opts.rootRank))

    def barrier(self, opts: Any = None) -> Work:
        asked = opts.device if opts and opts.device_ids else None
        place = asked or self.place or self._device_types[-1]
        return self._queue(c.barrier, (torch.empty(1, device=place),), kind=Barrier)

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        self.barrier().wait()

    def send(self, tensors: _Tensors, peer: int, tag: int = 0) -> Work:
        """HCCL has no tags."""
        return self._transfer(tensors, peer, True)

    def recv(self, tensors: _Tensors, peer: int, tag: int = 0) -> Work:
        return self._transfer(tensors, peer, False)

    def recv_anysource(self, tensors: _Tensors, tag: int = 0) -> Work:
        raise RuntimeError("HCCL cannot receive from any rank; name the source")

    def _transfer(self, tensors: _Tensors, peer: int, is_send: bool) -> Work:
        if peer not in range(self.peers.size):
            raise ValueError(f"there is no rank {peer} in a group of {self.peers.size}")
        stream = self._stream_for(tensors, (peer, is_send))
        return Transfer(self.peers, stream, tensors[0].data, peer, is_send)

    allreduce_coalesced = allreduce
    alltoall_base = all_to_all_single  # type: ignore[assignment]
    _allgather_base, _reduce_scatter_base = all_gather_single, reduce_scatter_single  # type: ignore[assignment]
