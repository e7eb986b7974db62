"""Addresses for a profile's tensors, which records none. They decide what is still in L2."""

import re
from collections import defaultdict, deque
from typing import NamedTuple

from npusim.base.dtypes import DType
from npusim.frontends.profile.profile_row import Operand, Row
from npusim.ops.dry_run import Arena

NOTE = (
    "A profile has no addresses: an input is taken to be the latest tensor of its size and dtype "
    "that one of the last six kernels touched, and an output to reuse an older block of its size."
)
_REMEMBERED_KERNELS = 6
# A copy's first input is its source, and not the tensor that it writes.
_IN_PLACE = re.compile(r"aclnnInplace(?!Copy)")
# Each row's workspace lies here, below all its operands.
WORKSPACE_ADDRESS = 0
_FIRST_ADDRESS = 1 << 48


class _Block(NamedTuple):
    size_bytes: int
    dtype: DType
    address: int
    # A kernel wrote it. One that was only ever read may be a weight, and is never freed.
    is_temporary: bool


class Addresses:
    def __init__(self) -> None:
        self._arena = Arena(_FIRST_ADDRESS)
        self._recent: deque[list[_Block]] = deque()
        # By size. The latest is reused first, as the device's own allocator does.
        self._free: dict[int, list[int]] = defaultdict(list)

    def place(self, row: Row) -> list[int]:
        """The address of each input, and then of each output."""
        if row.cache is not None:
            self._recent.clear()
        recent = list(dict.fromkeys(block for blocks in self._recent for block in blocks))
        inputs: list[_Block | None] = []
        for operand in row.inputs:
            inputs.append(taken := operand and self._take(operand, recent, False))
            # A second input of one size is more often an old tensor, such as a residual.
            if taken:
                recent = [b for b in recent if b[:2] != taken[:2] or self._is_fresh(b)]
        in_place = list(filter(None, inputs)) if _IN_PLACE.match(row.name) else []
        outputs = [operand and self._take(operand, in_place, True) for operand in row.outputs]
        self._recent.appendleft([block for block in (*outputs, *inputs) if block])
        if row.type == "Cast" and inputs and inputs[0] and inputs[0].is_temporary:
            self._release(inputs[0])
        if len(self._recent) > _REMEMBERED_KERNELS:
            for block in dict.fromkeys(self._recent.pop()):
                if block.is_temporary and not any(block in blocks for blocks in self._recent):
                    self._free[block.size_bytes].append(block.address)
        return [block.address if block else 0 for block in (*inputs, *outputs)]

    def _release(self, block: _Block) -> None:
        """A result that has been cast lives on as its copy."""
        self._recent = deque([b for b in blocks if b != block] for blocks in self._recent)
        self._free[block.size_bytes].append(block.address)

    def _is_fresh(self, block: _Block) -> bool:
        """The last kernel touched it, or it is a result that nothing has read yet."""
        touched = [blocks for blocks in self._recent if block in blocks]
        return block in self._recent[0] or (len(touched) == 1 and touched[0][0] == block)

    def _take(self, operand: Operand, candidates: list[_Block], is_output: bool) -> _Block:
        size_bytes = operand.size_bytes
        for block in candidates:
            if block.size_bytes == size_bytes and block.dtype is operand.dtype:
                candidates.remove(block)
                return block
        free = self._free[size_bytes] if is_output else []
        address = free.pop() if free else self._arena.allocate(max(1, size_bytes))
        return _Block(size_bytes, operand.dtype, address, is_output)
