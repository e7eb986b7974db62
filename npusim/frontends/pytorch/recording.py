"""The steps of a graph: calls into npusim, kept with their tensors so as to be made again.

What a step allocates is allocated anew by each replay, and freed after its last use. If the script
still holds the captured tensor, that gets the bytes, in no simulated time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import torch

from npusim.frontends.pytorch.operands import mapped
from npusim.frontends.pytorch.streams import Stream, current_stream
from npusim.frontends.pytorch.tensor_storage import Block, block_of, tensor_over


class Slot:
    """Memory that a step allocates."""

    def __init__(self, block: Block) -> None:
        self.captured = ref(block)


class _View(NamedTuple):
    memory: torch.UntypedStorage | Slot
    layout: tuple[Any, ...]
    is_conj: bool
    is_neg: bool


class Step(NamedTuple):
    stream: Stream
    function: Callable[..., Any]
    args: Any
    kwargs: dict[str, Any]
    # For each tensor of the result: its slot, the host's tensor, or None if it is an argument.
    results: list[Slot | torch.Tensor | None]

    @property
    def slots(self) -> list[Slot]:
        views = _leaves((self.args, self.kwargs), _View)
        return [s for s in (*self.results, *(v.memory for v in views)) if isinstance(s, Slot)]

    def moved(self, slots: dict[Any, Any]) -> "Step":
        """With other slots in the place of some of its own."""

        def move(value: Any) -> Any:
            if type(value) is _View and value.memory in slots:
                return value._replace(memory=slots[value.memory])
            return value

        args, kwargs = mapped(move, (self.args, self.kwargs))
        return self._replace(args=args, kwargs=kwargs, results=[slots[r] for r in self.results])


def _leaves(value: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    mapped(lambda leaf: isinstance(leaf, kind) and found.append(leaf), value)  # type: ignore[func-returns-value]
    return found


def _has_values(block: Block) -> bool:
    return block.known or not block.device.timing_only


class Recording:
    def __init__(self) -> None:
        self._slots: WeakKeyDictionary[Block, Slot] = WeakKeyDictionary()
        self._earlier: WeakKeyDictionary[Block, tuple[Any, bool, bool]] = WeakKeyDictionary()

    def step(self, function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Step, Any]:
        """Make the call. `undo` takes back what it wrote."""
        for block in self._blocks((args, kwargs)):
            if block not in self._slots and block not in self._earlier:
                values = block.host_bytes().clone() if _has_values(block) else None
                self._earlier[block] = values, block.known, block.stand_in
        result = function(*args, **kwargs)
        # Only now, as a call may resize its `out`.
        given = self._blocks((args, kwargs))
        args, kwargs = mapped(self._kept, (args, kwargs))
        results: list[Slot | torch.Tensor | None] = []
        for tensor in _leaves(result, torch.Tensor):
            if tensor.is_cpu:
                results.append(tensor.detach())
            elif (block := block_of(tensor)) in given:
                results.append(None)
            else:
                results.append(self._slots.setdefault(block, Slot(block)))
        return Step(current_stream(), function, args, kwargs, results), result

    def undo(self) -> None:
        for block, (values, *flags) in self._earlier.items():
            block.known, block.stand_in = flags
            if values is not None:
                block.host_bytes().copy_(values)
        self._earlier.clear()

    @staticmethod
    def _blocks(value: Any) -> list[Block]:
        return [block_of(t) for t in _leaves(value, torch.Tensor) if t.device.type == "npu"]

    def _kept(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if value.device.type != "npu":
            # The device reaches pinned memory at each replay. Other values go into the launch.
            return value.detach() if value.is_pinned() else value.detach().clone()
        memory = self._slots.get(block_of(value)) or value.untyped_storage()
        layout = value.dtype, value.shape, value.stride(), value.storage_offset()
        return _View(memory, layout, value.is_conj(), value.is_neg())


class Replay:
    def __init__(self) -> None:
        self._made: dict[Slot, torch.UntypedStorage] = {}

    def run(self, step: Step) -> None:
        tensor_of = cache(self._tensor)
        given = step.args, step.kwargs
        args, kwargs = mapped(lambda v: tensor_of(v) if type(v) is _View else v, given)
        with _as_inside_a_kernel():
            result = step.function(*args, **kwargs)
            for target, tensor in zip(step.results, _leaves(result, torch.Tensor), strict=True):
                if isinstance(target, Slot):
                    self._made[target] = tensor.untyped_storage()
                elif target is not None:
                    target.data.copy_(tensor)

    def release(self, slot: Slot) -> None:
        storage: Any = self._made.pop(slot, None)
        if storage is not None and (captured := slot.captured()):
            made: Block = storage._npusim_block
            captured.known, captured.stand_in = made.known, made.stand_in
            if _has_values(made):
                captured.host_bytes().copy_(made.host_bytes())

    def _tensor(self, view: _View) -> torch.Tensor:
        memory = self._made[view.memory] if isinstance(view.memory, Slot) else view.memory
        tensor = tensor_over(memory, *view.layout)
        torch._C._set_conj(tensor, view.is_conj)
        torch._C._set_neg(tensor, view.is_neg)
        return tensor


@contextmanager
def _as_inside_a_kernel() -> Iterator[None]:
    with torch.no_grad(), torch._C._DisableAutocast(), torch._C.DisableTorchFunction():
        yield
