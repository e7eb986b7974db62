"""The connections between ranks. Gloo carries values, and local sockets carry what a rank is doing.

Gloo aborts or hangs when two ranks disagree, so it gets a transfer only once they are known not to.
"""

import json
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import count
from multiprocessing.connection import Client, Listener, wait
from multiprocessing.util import Finalize
from typing import Any

import torch
import torch.distributed as dist

from npusim.frontends.ranks import end_marker, role

Header = dict[str, Any]
# After this long a rank tells the others whom it waits for, so that a circle is found.
_PATIENCE_S = 0.5
# A rank that has failed should be the one to end the run, and not those that waited for it.
_GRACE_S = 3
_POLL_S = 0.02


class Wire:
    """Ranks go by their numbers in the default group."""

    def __init__(self, store: Any, rank: int, ranks: Sequence[int], timeout: timedelta) -> None:
        self.rank, self.ranks, self._timeout_s = rank, list(ranks), timeout.total_seconds()
        self._changed = threading.Condition()
        self._inbox: defaultdict[tuple[int, str], deque[Header]] = defaultdict(deque)
        self._posted: Counter[int] = Counter()
        self._heard: Counter[int] = Counter()
        self._waiting: dict[int, Header] = {}
        # By its name, each wait that is part of a circle, with that circle in words.
        self._stuck: dict[str, str] = {}
        self._gone: set[int] = set()
        # By peer and tag: the values on their way. `_taken` names those that have arrived.
        self._sent: dict[tuple[int, int], Any] = {}
        self._taken: list[tuple[int, int]] = []
        self._tags = count()
        self._lines = self._connect(store)
        if self._lines:
            gloo: Any = dist.ProcessGroupGloo
            options = gloo._Options()
            options._devices, options._timeout = [gloo.create_device("127.0.0.1")], timeout
            self._gloo = gloo(store, self.ranks.index(rank), len(ranks), options)
            threading.Thread(target=self._listen, daemon=True).start()
            Finalize(None, self._close, exitpriority=1)

    def _connect(self, store: Any) -> dict[int, Any]:
        lines: dict[int, Any] = {}
        if len(self.ranks) == 1:
            return lines
        with Listener(family="AF_UNIX", backlog=len(self.ranks)) as listener:
            store.set(f"line{self.rank}", listener.address)
            for peer in self.ranks:
                address = self._address_of(store, peer)
                if peer < self.rank:
                    lines[peer] = Client(address, "AF_UNIX")
                    lines[peer].send_bytes(b"%d" % self.rank)
            while len(lines) < len(self.ranks) - 1:
                line = listener.accept()
                lines[int(line.recv_bytes())] = line
        return lines

    def _address_of(self, store: Any, peer: int) -> str:
        deadline_s = time.monotonic() + self._timeout_s
        while not store.check([f"line{peer}"]):
            if time.monotonic() > deadline_s or (role.is_launched and end_marker(peer).exists()):
                raise dist.DistBackendError(f"rank {peer} never joined the process group")
            time.sleep(_POLL_S)
        return str(store.get(f"line{peer}").decode())

    def _listen(self) -> None:
        peers = {line: peer for peer, line in self._lines.items()}
        while peers:
            for line in wait(list(peers)):
                try:
                    peer, message = peers[line], json.loads(line.recv_bytes())  # type: ignore[union-attr]
                except (EOFError, OSError):
                    peer, message = peers.pop(line), ["gone", None]
                self._deliver(peer, *message)

    def _deliver(self, peer: int, topic: str, body: Any) -> None:
        with self._changed:
            if topic == "gone":
                self._gone.add(peer)
            elif topic == "waiting":
                self._waiting[peer] = body
            elif topic == "stuck":
                self._stuck |= body
            elif topic == "taken":
                self._taken.append((peer, body))
            else:
                self._inbox[peer, topic].append(body)
                self._heard[peer] += 1
            self._changed.notify_all()

    def _tell(self, peer: int, topic: str, body: Any) -> None:
        if peer == self.rank:
            return self._deliver(peer, topic, body)
        # That a peer has gone is reported by whatever waits for it.
        with suppress(OSError):
            self._lines[peer].send_bytes(json.dumps([topic, body]).encode())

    def post(self, peer: int, topic: str, header: Header) -> None:
        self._posted[peer] += 1
        self._tell(peer, topic, header)

    def take(self, peer: int, topic: str, doing: str) -> Header:
        """The peer's next header on a topic. `doing` describes the call that needs it."""
        queue, deadline_s = self._inbox[peer, topic], time.monotonic() + self._timeout_s
        name = f"{self.rank}.{self.new_tag()}"
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: queue or peer in self._gone or name in self._stuck, _PATIENCE_S
                )
                if circle := self._stuck.get(name):
                    raise dist.DistBackendError(f"the ranks wait for one another: {circle}")
                if queue:
                    return queue.popleft()
                posted = {str(rank): number for rank, number in self._posted.items()}
                state = {"name": name, "for": peer, "in": doing, "posted": posted}
                self._waiting[self.rank] = state | {"heard": self._heard[peer]}
                has_gone, stuck = peer in self._gone, self._circle()
                news = ("stuck", stuck) if stuck else ("waiting", self._waiting[self.rank])
            for other in self.ranks:
                self._tell(other, *news)
            if has_gone or time.monotonic() > deadline_s:
                time.sleep(_GRACE_S if has_gone else 0)
                cause = "has exited" if has_gone else f"did not come in {self._timeout_s:.0f} s"
                raise dist.DistBackendError(
                    f"rank {self.rank} waits in {doing} for rank {peer}, which {cause}"
                )

    def _circle(self) -> dict[str, str]:
        """An old state does no harm: a rank went on from it only by a header not yet counted."""
        rank, steps = self.rank, {}
        for _ in self.ranks:
            state = self._waiting[rank]
            awaited = self._waiting.get(state["for"])
            if awaited is None or awaited["name"] in self._stuck:
                break
            if awaited["posted"].get(str(rank), 0) > state["heard"]:
                break
            steps[state["name"]] = f"rank {rank} waits in {state['in']} for rank {state['for']}"
            if (rank := state["for"]) == self.rank:
                return dict.fromkeys(steps, "; ".join(steps.values()))
        return {}

    def new_tag(self) -> int:
        return next(self._tags) % 2**31

    def send(self, peer: int, tag: int, data: torch.Tensor) -> None:
        """It does not wait for the peer. `data` is bytes that nothing will change."""
        self._forget_taken()
        is_own = peer == self.rank
        sending = data if is_own else self._gloo.send([data], self.ranks.index(peer), tag)
        self._sent[peer, tag] = sending

    def receive(self, peer: int, tag: int, size_bytes: int) -> torch.Tensor:
        if peer == self.rank:
            return self._sent.pop((peer, tag))  # type: ignore[no-any-return]
        data = torch.empty(size_bytes, dtype=torch.uint8, device="cpu")
        self._gloo.recv([data], self.ranks.index(peer), tag).wait()
        self._tell(peer, "taken", tag)
        return data

    def _forget_taken(self) -> None:
        while self._taken:
            with suppress(RuntimeError):
                self._sent.pop(self._taken.pop()).wait()

    def _close(self) -> None:
        """The process stays until its values have arrived, or until nobody will ask for them."""
        for peer in self._lines:
            self._tell(peer, "gone", None)

        def is_done() -> bool:
            left = self._sent.keys() - self._taken
            return all(peer == self.rank or peer in self._gone for peer, _ in left)

        with self._changed:
            self._changed.wait_for(is_done, self._timeout_s)
        self._forget_taken()
