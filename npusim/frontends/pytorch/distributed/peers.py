"""One rank's view of a group: it agrees with the others on each call, then on when that starts."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from npusim.frontends.pytorch import known
from npusim.frontends.pytorch.distributed.wire import Header, Wire
from npusim.frontends.pytorch.labels import where
from npusim.frontends.pytorch.tensor_storage import block_of, host_view

# A tensor for each rank of the group, or None.
Parts = Sequence[Tensor | None]
Fold = Callable[[Tensor, Tensor], Tensor]


def amount(tensor: Tensor | None) -> str:
    if tensor is None:
        return "nothing"
    return f"{tensor.numel()} of {str(tensor.dtype).removeprefix('torch.')}"


def holding(*tensors: Tensor) -> Header:
    """Whether these have values to send, and whether those owe anything to stand-ins."""
    timed = [t for t in tensors if not t.is_cpu and block_of(t).device.timing_only]
    return {"known": known.is_known(*timed), "exact": known.is_exact(*timed)}


def packed(tensor: Tensor) -> Tensor:
    data = torch.empty(tensor.nbytes, dtype=torch.uint8, device="cpu")
    unpacked(data, tensor).copy_(values_in(tensor))
    return data


def unpacked(data: Tensor, like: Tensor) -> Tensor:
    return data.view(like.dtype).view(like.shape)


def values_in(tensor: Tensor) -> Tensor:
    return tensor.detach() if tensor.is_cpu else host_view(tensor)


def keeps(output: Tensor, senders: Sequence[Header]) -> bool:
    """Whether `output` is to get values. In a timing-only run, this marks it so."""
    is_kept = all(header["known"] for header in senders)
    if not output.is_cpu and (block := block_of(output)).device.timing_only:
        known.mark(output, is_kept := is_kept and known.can_keep(output))
        block.stand_in |= is_kept and not all(header["exact"] for header in senders)
    return is_kept


def differing(doing: str) -> RuntimeError:
    return RuntimeError(
        f"{doing} needs ranks that differ, but in a timing-only run rank 0 stands for them all. "
        "Add --every-rank to run a process for each"
    )


def at_line(doing: str) -> str:
    return f"{doing} ({source})" if (source := where()[1]) else doing


class Peers:
    """Without a wire, this rank stands for the others."""

    def __init__(self, name: str, rank: int, ranks: Sequence[int], wire: Wire | None) -> None:
        self.name, self.rank, self.ranks, self.wire = name, rank, ranks, wire
        self.size = len(ranks)

    def exchange(
        self,
        doing: str,
        gives: Parts,
        takes: Parts,
        output: Tensor | None,
        launch: Callable[[], object],
        fold: Fold | None = None,
    ) -> None:
        """Give each rank its part, and take one from each. The parts taken lie in `output`.

        With `fold`, they are all `output` itself. `launch` makes the calls that take the time.
        """
        given = [part for part in gives if part is not None]
        anchor = given[0] if output is None else output
        header = holding(*given)
        if self.wire is None:
            senders, arriving = self._alike(doing, header, gives, takes)
        else:
            device = None if anchor.is_cpu else block_of(anchor).device
            header["ready_us"] = device.timeline.ready_us(device.stream) if device else 0.0
            senders = self._agree(self.wire, doing, header, gives, takes)
            if device:
                device.timeline.hold(device.stream, max(each["ready_us"] for each in senders))
            arriving = self._moved(self.wire, senders, gives, takes)
        if not anchor.is_cpu:
            launch()
        is_kept = output is not None and keeps(output, senders)
        if is_kept and fold and output is not None and output.numel():
            # Narrow floats are summed in float32, and rounded once.
            is_narrow = output.is_floating_point() and output.itemsize < 4
            terms = (values.float() if is_narrow else values for _, values in arriving)
            values_in(output).copy_(reduce(fold, terms))
        for part, values in arriving:
            if is_kept:
                values_in(part).copy_(values)

    def _agree(
        self, wire: Wire, doing: str, own: Header, gives: Parts, takes: Parts
    ) -> list[Header]:
        own |= {"doing": doing, "at": at_line(doing), "tag": wire.new_tag()}
        own |= {"gives": list(map(amount, gives)), "takes": list(map(amount, takes))}
        for peer in self.ranks:
            wire.post(peer, f"group {self.name}", own)
        headers = [wire.take(peer, f"group {self.name}", own["at"]) for peer in self.ranks]
        for i, (sender, first) in enumerate(zip(self.ranks, headers, strict=True)):
            for j, (receiver, second) in enumerate(zip(self.ranks, headers, strict=True)):
                if first["doing"] != second["doing"]:
                    cause = f"calls {first['at']}, but rank {receiver} calls {second['at']}"
                elif first["gives"][j] != second["takes"][i]:
                    cause = (
                        f"gives {first['gives'][j]} in {first['at']}, but rank {receiver} "
                        f"takes {second['takes'][i]} from it in {second['at']}"
                    )
                else:
                    continue
                raise dist.DistBackendError(f"mismatched collectives: rank {sender} {cause}")
        return headers

    def _moved(self, wire: Wire, headers: list[Header], gives: Parts, takes: Parts) -> Any:
        """Sends at once. The parts arrive one by one, so that a sum holds only two at a time."""
        if not all(header["known"] for header in headers):
            return iter(())
        data: dict[int, Tensor] = {}
        for peer, part in zip(self.ranks, gives, strict=True):
            if part is not None and part.numel():
                if id(part) not in data:
                    data[id(part)] = packed(part)
                wire.send(peer, headers[self.rank]["tag"], data[id(part)])
        return (
            (part, unpacked(wire.receive(peer, header["tag"], part.nbytes), part))
            for peer, header, part in zip(self.ranks, headers, takes, strict=True)
            if part is not None and part.numel()
        )

    def _alike(self, doing: str, own: Header, gives: Parts, takes: Parts) -> Any:
        """Each rank gives this one what this one gives itself."""
        source, parts = gives[self.rank], [part for part in takes if part is not None]
        if source is None or any(part.numel() != source.numel() for part in parts):
            # The script may branch on whatever is not a float on the device.
            if any(part.is_cpu or known.is_index(part) for part in parts):
                raise differing(doing)
            own["known"] = False
        elif parts and parts[0].dtype is not source.dtype:
            raise RuntimeError(f"{doing} gives {amount(source)}, but takes {amount(parts[0])}")
        if not (source is not None and source.numel() and own["known"]):
            return [own], iter(())
        data = packed(source)
        return [own], ((part, unpacked(data, part)) for part in parts)
