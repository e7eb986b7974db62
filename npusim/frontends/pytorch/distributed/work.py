"""What a collective, a send or a receive gives back for a script to wait on."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from npusim.frontends.capturing import check_wait
from npusim.frontends.pytorch import streams
from npusim.frontends.pytorch.distributed import peers as parts
from npusim.frontends.pytorch.distributed.collectives import timed
from npusim.frontends.pytorch.distributed.peers import Peers
from npusim.frontends.pytorch.streams import Event, Stream, current_stream
from npusim.frontends.pytorch.tensor_storage import block_of


class Work(dist.Work):
    """Of all that its stream has been given so far. That on the CPU has no stream, and is done."""

    def __init__(self, stream: Stream | None, results: list[Tensor]) -> None:
        super().__init__()
        self._stream, self._results = stream, results
        self._done = stream.record_event() if stream else Event()

    def settle(self) -> None:
        """A collective's time is settled as it is queued."""

    def wait(self, timeout: Any = None) -> bool:
        """The current stream waits, and the host goes on."""
        self.settle()
        if self._stream:
            self._done.wait(current_stream(self._stream.device))
        return True

    block_current_stream = synchronize = wait  # type: ignore[assignment]

    def is_completed(self) -> bool:
        self.settle()
        return self._done.query()

    def is_success(self) -> bool:
        return True

    def result(self) -> list[Tensor]:
        return self._results

    def get_future(self) -> "torch.futures.Future[Any]":
        self.settle()
        return _Future(self, self._results)


class Barrier(Work):
    def wait(self, timeout: Any = None) -> bool:
        return self.is_completed()


class _Future(torch.futures.Future[Any]):
    def __init__(self, work: Work, value: Any) -> None:
        super().__init__()
        self._work = work
        self.set_result(value)
        if torch._C._current_graph_task_id() >= 0:
            # DDP waits in C++, unseen, in a callback that it queues after this one.
            torch.autograd.Variable._execution_engine.queue_callback(work.wait)  # type: ignore[arg-type]

    def wait(self) -> Any:
        self._work.wait()
        return super().wait()

    def then(self, callback: Callable[[Any], Any]) -> "_Future":
        """The callback's work follows the collective on its stream."""
        with streams.stream(stream := self._work._stream):
            value = callback(self)
        return _Future(Work(stream, []), value)


class Transfer(Work):
    """A send or a receive. It is timed when it is waited for, as the peer may post later."""

    def __init__(
        self, peers: Peers, stream: Stream | None, tensor: Tensor, peer: int, is_send: bool
    ) -> None:
        super().__init__(stream, [tensor])
        self._peers, self._peer, self._is_send = peers, peers.ranks[peer], is_send
        doing = f"send to {self._peer}" if is_send else f"recv from {self._peer}"
        if peers.wire is None:
            raise parts.differing(doing)
        check_wait(doing)
        self._wire, self._own = peers.wire, parts.holding(tensor)
        self._own |= {"at": parts.at_line(doing), "amount": parts.amount(tensor), "ready_us": 0.0}
        self._own["tag"] = self._wire.new_tag()
        if stream:
            device = block_of(tensor).device
            self._issued_us, self._after = (
                device.timeline.host.now_us,
                device.timeline.mark(device.stream),
            )
            self._own["ready_us"] = device.timeline.ready_us(device.stream)
            device.timeline.host.now_us += device.product.host.dispatch_us
        self._wire.post(self._peer, self._topic(is_send), self._own)
        if is_send and self._own["known"] and tensor.numel():
            self._wire.send(self._peer, self._own["tag"], parts.packed(tensor))
        streams.unsettled.append(self._finish)

    def _topic(self, of_sender: bool) -> str:
        return f"{'send' if of_sender else 'recv'} {self._peers.name}"

    def settle(self) -> None:
        """Transfers between two ranks are matched in the order in which they were posted."""
        for finish in list(streams.unsettled):
            if self._finish not in streams.unsettled:
                break
            if finish.__self__._route == self._route:  # type: ignore[attr-defined]
                finish()

    @property
    def _route(self) -> tuple[Peers, int, bool]:
        return self._peers, self._peer, self._is_send

    def _finish(self) -> None:
        streams.unsettled.remove(self._finish)
        (tensor,), wire, own = self._results, self._wire, self._own
        theirs = wire.take(self._peer, self._topic(not self._is_send), own["at"])
        if theirs["amount"] != own["amount"]:
            raise dist.DistBackendError(
                f"mismatched transfer: rank {wire.rank} has {own['amount']} in {own['at']}, "
                f"but rank {self._peer} has {theirs['amount']} in {theirs['at']}"
            )
        if self._stream:
            self._queue(self._stream, tensor, theirs["ready_us"])
        if not self._is_send:
            is_kept = parts.keeps(tensor, [theirs])
            if theirs["known"] and tensor.numel():
                data = wire.receive(self._peer, theirs["tag"], tensor.nbytes)
                if is_kept:
                    parts.values_in(tensor).copy_(parts.unpacked(data, tensor))

    def _queue(self, stream: Stream, tensor: Tensor, peer_ready_us: float) -> None:
        """With the host's clock put back to when the script posted it."""
        timeline = block_of(tensor).device.timeline
        now_us, timeline.host.now_us = timeline.host.now_us, self._issued_us
        try:
            timeline.wait(stream.stream_id, self._after)
            timeline.hold(stream.stream_id, peer_ready_us)
            with stream:
                op = "HcclSend" if self._is_send else "HcclRecv"
                timed(op, tensor, self._wire.rank, self._peer)()
            self._done.record(stream)
        finally:
            timeline.host.now_us = max(now_us, timeline.host.now_us)
