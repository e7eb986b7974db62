"""Replaying a recorded vector function, with ops that do not depend on one another in one call.

An op that works lane by lane takes many registers end to end as readily as one.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from npusim.base.dtypes import Array
from npusim.frontends.pypto_pro.tracing.fingerprints import fingerprint
from npusim.frontends.pypto_pro.vf.machine import LANEWISE, OPS, Lanes
from npusim.frontends.pypto_pro.vf.recording import Node, Operand, held
from npusim.frontends.pypto_pro.vf.values import AddressRegister, Mask, Pointer, Register
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.meanings.registers import REGISTER_BYTES


class _Places:
    """Stands in for the buffer, and gives or takes the bytes that the recorded ops touched."""

    loads = stores = 0

    def __init__(self, places: Sequence[slice | Array]) -> None:
        every = np.concatenate([np.r_[x] if isinstance(x, slice) else x.ravel() for x in places])
        blocks = every[: len(every) // BLOCK_BYTES * BLOCK_BYTES : BLOCK_BYTES] // BLOCK_BYTES
        whole = (blocks[:, None] * BLOCK_BYTES + np.arange(BLOCK_BYTES)).ravel()
        self._width = BLOCK_BYTES if np.array_equal(every, whole) else 1
        self._index = _compact(blocks if self._width > 1 else every)
        self.data = np.empty(0, np.uint8)

    def load(self, *_: object) -> Array:
        return self.data.reshape(-1, self._width)[self._index].flatten()

    def gather(self, pointer: Pointer, places: Array) -> Array:
        return self.load().reshape(places.shape)

    def store(self, where: object, values: Array, *_: object) -> None:
        self.data.reshape(-1, self._width)[self._index] = values.reshape(-1, self._width)

    def check_alignment(self, *_: object) -> None:
        """The recorded run has checked it."""

    scatter = store


def _compact(positions: Array) -> slice | Array:
    is_run = len(positions) and (np.diff(positions) == 1).all()
    return slice(int(positions[0]), int(positions[-1]) + 1) if is_run else positions


def _like(model: Register | Mask, data: Array) -> Register | Mask:
    if isinstance(model, Register):
        return Register(data.view(model.dtype.numpy), model.dtype)
    return Mask(data.view(np.bool_), model.width)


class _Batch:
    """Like ops as one. `rows` gives the row of the table of values that holds each number."""

    def __init__(self, nodes: Sequence[Node], rows: dict[int, int]) -> None:
        first = nodes[0]
        self._op, self._keywords = OPS[first.name], first.keywords
        self._arguments = list(first.arguments)
        self._loaded: list[tuple[int, Register | Mask, slice | Array]] = []
        for at, operand in enumerate(first.arguments):
            if type(operand) is not Operand:
                continue
            own = [node.arguments[at] for node in nodes]
            if operand.number is None:
                data = np.concatenate([held(each.value).view(np.uint8) for each in own])
                self._arguments[at] = _like(operand.value, data)
            else:
                index = _compact(np.array([rows[each.number] for each in own]))
                self._loaded.append((at, operand.value, index))
        self._results = []
        for numbers in zip(*(node.results for node in nodes), strict=True):
            self._results.append(slice(len(rows), len(rows) + len(numbers)))
            rows.update({number: row for row, number in enumerate(numbers, len(rows))})
        self._lanes = Lanes()
        self._lanes.buffer = _Places(
            [n.places for n in nodes if n.places is not None] or [slice(0, 0)]
        )

    def run(self, data: Array, table: Array) -> None:
        lanes, arguments = self._lanes, self._arguments.copy()
        for at, model, index in self._loaded:
            arguments[at] = _like(model, table[index].reshape(-1))
        lanes.target, lanes.buffer.data = arguments[0], data
        split = len(arguments) - len(self._keywords)
        named = dict(zip(self._keywords, arguments[split:], strict=True))
        result = self._op(lanes, *arguments[1:split], **named)
        for rows, value in zip(
            self._results, result if type(result) is tuple else [result], strict=False
        ):
            table[rows] = (
                np.ascontiguousarray(held(value)).view(np.uint8).reshape(-1, REGISTER_BYTES)
            )


def _kind(node: Node) -> Hashable:
    """Equal for the nodes that can be one call."""

    def of(value: Any) -> Any:
        if type(value) is Operand:
            model = value.value
            return model.dtype if isinstance(model, Register) else model.width, value.number is None
        if node.places is not None and isinstance(value, int | list | tuple | AddressRegister):
            return isinstance(value, tuple)
        return value.dtype if type(value) is Pointer else fingerprint(value)

    has_mask = type(node.arguments[0]) is Operand and type(node.arguments[0].value) is Mask
    if node.is_store:
        has_mask = any(type(x) is Operand and type(x.value) is Mask for x in node.arguments[2:3])
    is_gathered = not (node.places is None or node.is_store or isinstance(node.places, slice))
    if node.name not in LANEWISE or (node.places is not None and has_mask) or is_gathered:
        return id(node)
    # Whether the target exists yet matters only to an op that reads it.
    target = node.arguments[0]
    is_read = type(target) is Operand and target.is_read
    return node.name, node.keywords, is_read and of(target), *map(of, node.arguments[1:])


class Replay:
    def __init__(self, nodes: Sequence[Node], capacity_bytes: int) -> None:
        # An op goes in the first step after all that it depends on, through values or bytes.
        steps: dict[int, int] = {}
        read, written = np.zeros((2, capacity_bytes), np.int32)
        together: defaultdict[tuple[int, Hashable], list[Node]] = defaultdict(list)
        for node in nodes:
            operands = (x.number for x in node.arguments if type(x) is Operand)
            step = 1 + max((steps[n] for n in operands if n is not None), default=0)
            if (places := node.places) is not None:
                for earlier in (written, read) if node.is_store else (written,):
                    step = max(step, 1 + int(earlier[places].max(initial=0)))
                latest = written if node.is_store else read
                latest[places] = np.maximum(latest[places], step)
            steps.update(dict.fromkeys(node.results, step))
            together[step, _kind(node)].append(node)
        rows: dict[int, int] = {}
        ordered = sorted(together.items(), key=lambda entry: entry[0][0])
        self._batches = [_Batch(own, rows) for _, own in ordered]
        self._rows = len(rows)

    def run(self, data: Array) -> None:
        table = np.empty((self._rows, REGISTER_BYTES), np.uint8)
        for batch in self._batches:
            batch.run(data, table)
