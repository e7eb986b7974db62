"""Which values a kernel really computes, and who needs each.

Pointers, and masks that only cut a block short, fold into the transfers and are never computed.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from npusim.frontends.triton.recording import CONSTANT, REGISTER, Access, Op, Recording
from npusim.frontends.triton.vector_steps import is_elementwise

User = Literal["vector", "cube", "store", "accumulator"]
DOTS = ("dot", "dot_hf32")


class Demands:
    def __init__(self, recording: Recording) -> None:
        self._values = values = recording.values
        self._ops: defaultdict[int, list[Op]] = defaultdict(list)
        for op in recording.ops:
            self._ops[op.value].append(op)
        self.users: defaultdict[int, set[User]] = defaultdict(set)
        self._readers: defaultdict[int, set[int]] = defaultdict(set)
        self._indices: dict[int, list[int]] = {}
        # An integer scalar may steer an address or a branch, which leaves no op to tell.
        self.live = {
            number
            for number, value in enumerate(values)
            if value.name in ("store", "atomic")
            or (number > REGISTER and not value.shape and value.dtype.kind != "float")
            or (value.name == "load" and not value.shape)
        }
        waiting = list(self.live)
        while waiting:
            for op in self._ops[reader := waiting.pop()]:
                for number, user in self._uses(op):
                    self._readers[number].add(reader)
                    if number > REGISTER and user not in self.users[number]:
                        self.users[number].add(user)
                        self.live.add(number)
                        waiting.append(number)
        self.has_dot = any(values[number].name in DOTS for number in self.live)
        # Where no axis matters, the compiler treats every block as one long row.
        self.is_flat = all(self._ignores_axes(op) for n in self.live for op in self._ops[n])
        # For the dot of each `acc += tl.dot(a, b)`, that sum. Triton's compiler fuses the two.
        self.sums = {dot: total for total in sorted(self.live) if (dot := self._summed(total))}

    def operands(self, op: Op) -> tuple[int, ...]:
        """The inputs of a computation that it reads."""
        is_cut = self._values[op.value].name == "where" and self._is_bound(op.inputs[0], set())
        return op.inputs[1:] if is_cut else op.inputs

    def indices(self, pointer: int) -> list[int]:
        """The blocks of data from which the scalar unit works out a gather's addresses."""
        if pointer not in self._indices:
            found, seen, waiting = [], set(), [pointer]
            while waiting:
                if (number := waiting.pop()) in seen or number <= REGISTER:
                    continue
                seen.add(number)
                value = self._values[number]
                if is_elementwise(value) and value.working.kind != "float":
                    waiting += [each for op in self._ops[number] for each in op.inputs]
                elif value.varies_with_data or value.name == "load":
                    found.append(number)
            self._indices[pointer] = sorted(found)
        return self._indices[pointer]

    def _uses(self, op: Op) -> Iterator[tuple[int, User]]:
        name = self._values[op.value].name
        if isinstance(op.detail, Access):
            pointer, mask, *data = op.inputs
            if op.detail.is_gathered:
                yield from ((number, "vector") for number in self.indices(pointer))
            if op.detail.is_selected:
                yield mask, "vector"
            yield from ((number, "store") for number in data)
        elif name in DOTS:
            yield from zip(op.inputs, ("cube", "cube", "accumulator"), strict=True)
        elif name == "transpose":
            # The cube transposes an operand as it loads it.
            yield from ((op.inputs[0], user) for user in list(self.users[op.value]))
        else:
            yield from ((number, "vector") for number in self.operands(op))

    def _ignores_axes(self, op: Op) -> bool:
        value = self._values[op.value]
        if isinstance(op.detail, Access):
            return len(op.detail.shape) == 1
        shapes = {self._values[number].shape for number in self.operands(op)}
        return is_elementwise(value) and shapes <= {(), value.shape}

    def _is_bound(self, number: int, seen: set[int]) -> bool:
        """Whether a mask only says where a block ends, as `columns < n` does."""
        value, ops = self._values[number], self._ops[number]
        if value.varies_with_data or number in seen:
            return False
        if value.name == "and":
            return all(self._is_bound(each, seen | {number}) for op in ops for each in op.inputs)
        return value.name == "compare" and all(min(op.inputs) <= REGISTER for op in ops)

    def _summed(self, total: int) -> int | None:
        others = {each for op in self._ops[total] for each in op.inputs} - {CONSTANT, total}
        if self._values[total].name != "add" or len(others) != 1:
            return None
        dot = others.pop()
        is_own = self._values[dot].name in DOTS and self._readers[dot] == {total}
        return dot if is_own and all(op.inputs[2] == CONSTANT for op in self._ops[dot]) else None
