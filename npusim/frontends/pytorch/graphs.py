"""`torch.npu.NPUGraph`: work that is captured once, and that the host then launches as a whole."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from unittest.mock import patch

import torch

from npusim.device import current_device
from npusim.frontends.capturing import Listener, listener
from npusim.frontends.pytorch import randomness, streams
from npusim.frontends.pytorch.recording import Recording, Replay, Slot, Step
from npusim.frontends.pytorch.streams import ExternalEvent, Stream, current_stream

__all__ = [
    "NPUGraph",
    "graph",
    "graph_pool_handle",
    "graph_task_group_begin",
    "graph_task_group_end",
    "graph_task_update_begin",
    "graph_task_update_end",
    "is_current_stream_capturing",
    "make_graphed_callables",
]

_WAIT = streams.wait_for.__wrapped__  # type: ignore[attr-defined]
_pools = count(1)


@dataclass(eq=False)
class TaskGroup:
    """Steps that follow one another. Only those of the script's own groups can be replaced."""

    recording: Recording
    steps: list[Step] = field(default_factory=list)


@contextmanager
def _listening(to: Listener | None) -> Iterator[None]:
    outer = listener.get()
    listener.set(to)
    try:
        yield
    finally:
        listener.set(outer)


class _Capture:
    """Calls are made, so that they are checked and give their results, but leave no other mark."""

    def __init__(self, recording: Recording, replaced: TaskGroup | None = None) -> None:
        if isinstance(listener.get(), _Capture):
            raise RuntimeError("a capture is under way already; end it first")
        self.groups, self.replaced, self.is_in_group = [TaskGroup(recording)], replaced, False
        self._recording, self._is_inside = recording, False
        self._ending = ending = ExitStack()
        ending.enter_context(current_device().rehearsing())
        ending.enter_context(_listening(self))
        ending.callback(randomness.generator.set_state, randomness.generator.get_state())
        ending.callback(recording.undo)

    def end(self) -> None:
        self._ending.close()

    def enter(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if self._is_inside:
            return function(*args, **kwargs)
        self._is_inside = True
        try:
            step, result = self._recording.step(function, args, kwargs)
        finally:
            self._is_inside = False
        self.groups[-1].steps.append(step)
        return result

    def check_wait(self, what: str) -> None:
        raise RuntimeError(
            f"{what} is not allowed while a graph is captured, as the host would wait for work "
            "that has not run. Move it out of the capture"
        )

    def next_group(self, is_in_group: bool) -> TaskGroup:
        """Gives the one that ends here."""
        if is_in_group == self.is_in_group or self.replaced:
            raise RuntimeError("give each graph_task_group_begin one graph_task_group_end")
        self.is_in_group = is_in_group
        self.groups.append(TaskGroup(self._recording))
        return self.groups[-2]


class _Running:
    """A replay. While it stands at an `ExternalEvent`, it listens for the script to record that."""

    def __init__(self, groups: list[TaskGroup], captured_on: Stream) -> None:
        self._stream, self._device = current_stream(), current_device()
        self._progress, self._has_ended = self._run(groups, captured_on), False

    def go_on(self) -> None:
        listener.set(None)
        with self._device.as_graph():
            self._has_ended = next(self._progress, True)
        listener.set(None if self._has_ended else self)

    def _run(self, groups: list[TaskGroup], captured_on: Stream) -> Iterator[bool]:
        replay = Replay()
        last_uses: dict[Slot, tuple[TaskGroup, int]] = {}
        is_stale = True
        for group in groups:
            for number, step in enumerate(group.steps):
                event = step.args[0] if step.function is _WAIT else None
                while isinstance(event, ExternalEvent) and not event.mark:
                    yield False
                    is_stale = True
                if is_stale:
                    last_uses, is_stale = _last_uses(groups), False
                with self._stream if step.stream is captured_on else step.stream:
                    replay.run(step)
                for slot in step.slots:
                    if last_uses[slot] == (group, number):
                        replay.release(slot)

    def enter(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if current_stream() is self._stream:
            self.check_wait("more work on its stream")
            return function(*args, **kwargs)
        with _listening(None):
            result = function(*args, **kwargs)
        self.go_on()
        return result

    def check_wait(self, what: str) -> None:
        self.go_on()
        if not self._has_ended:
            listener.set(None)
            raise RuntimeError(
                "a replayed graph still waits for an ExternalEvent; record the event on another "
                f"stream before {what}"
            )


def _last_uses(groups: list[TaskGroup]) -> dict[Slot, tuple[TaskGroup, int]]:
    steps = ((group, number, step) for group in groups for number, step in enumerate(group.steps))
    return {slot: (group, number) for group, number, step in steps for slot in step.slots}


def graph_pool_handle() -> tuple[int, int]:
    """Pools change nothing here, as a graph holds no memory for its intermediate results."""
    return 0, next(_pools)


class NPUGraph:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._groups: list[TaskGroup] | None = None
        self._capture: _Capture | None = None
        self._pool = graph_pool_handle()

    def pool(self) -> tuple[int, int]:
        return self._pool

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        if self._groups is not None:
            raise RuntimeError("this NPUGraph holds a graph already; reset it, or make another")
        if current_stream() is streams.default_stream():
            raise RuntimeError("a graph cannot be captured on the default stream; use another")
        self._capture = _Capture(Recording())
        self._stream, self._pool = current_stream(), pool or self._pool

    def capture_end(self) -> None:
        if self._capture is None:
            raise RuntimeError("capture_end was called without capture_begin")
        self._capture.end()
        self._groups, self._capture = self._capture.groups, None

    def replay(self) -> None:
        if self._groups is None:
            raise RuntimeError("this NPUGraph holds no graph to replay; capture one first")
        if current := listener.get():
            current.check_wait("a replay")
        with current_stream(self._stream.device):
            _Running(self._groups, self._stream).go_on()


class graph:
    def __init__(
        self,
        npu_graph: NPUGraph,
        pool: Any = None,
        stream: Stream | None = None,
        auto_dispatch_capture: bool = False,
        capture_error_mode: str = "global",
    ) -> None:
        if auto_dispatch_capture:
            raise NotImplementedError(
                "npusim has no auto_dispatch_capture; put the calls that change between "
                "graph_task_group_begin and graph_task_group_end"
            )
        self._graph, self._pool, self._stream = npu_graph, pool, stream or Stream()

    def __enter__(self) -> None:
        streams.synchronize()
        with ExitStack() as ending:
            ending.enter_context(self._stream)
            self._graph.capture_begin(self._pool)
            ending.callback(self._graph.capture_end)
            self._ending = ending.pop_all()

    def __exit__(self, failure: object, *_: object) -> None:
        self._ending.close()
        if failure:
            self._graph.reset()


def is_current_stream_capturing() -> bool:
    current = listener.get()
    return isinstance(current, _Capture) and not current.replaced


def _capture_for(function: str) -> _Capture:
    if not isinstance(current := listener.get(), _Capture):
        raise RuntimeError(f"{function} was called while nothing is captured")
    return current


def graph_task_group_begin(stream: Stream) -> None:
    _capture_for("graph_task_group_begin").next_group(True)


def graph_task_group_end(stream: Stream) -> TaskGroup:
    return _capture_for("graph_task_group_end").next_group(False)


def graph_task_update_begin(stream: Stream, handle: TaskGroup) -> None:
    """The calls that follow do not run. They take the place of those in the group."""
    _Capture(handle.recording, handle)


def graph_task_update_end(stream: Stream) -> None:
    capture = _capture_for("graph_task_update_end")
    if (group := capture.replaced) is None:
        raise RuntimeError("graph_task_update_end was called without graph_task_update_begin")
    capture.end()
    pairs = list(zip(group.steps, steps := capture.groups[0].steps, strict=False))
    if len(steps) != len(group.steps) or any(
        old.function is not new.function or len(old.results) != len(new.results)
        for old, new in pairs
    ):
        raise RuntimeError("an update must make the same calls as its task group, in their order")
    # The new steps fill the slots that the rest of the graph reads.
    slots = {n: o for old, new in pairs for o, n in zip(old.results, new.results, strict=True)}
    group.steps[:] = [new.moved(slots)._replace(stream=old.stream) for old, new in pairs]


def make_graphed_callables(*args: Any, **kwargs: Any) -> Any:
    """PyTorch's own function, which asks nothing of CUDA but these names."""
    names: Any = {"CUDAGraph": NPUGraph, "graph": graph, "Stream": Stream, "stream": streams.stream}
    pools = patch.object(torch.cuda.graphs, "graph_pool_handle", graph_pool_handle)
    with patch.multiple(torch.cuda, synchronize=streams.synchronize, **names), pools:
        return torch.cuda.graphs.make_graphed_callables(*args, **kwargs)
