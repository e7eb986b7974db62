"""Addresses for a profile's tensors, which records none. They decide what is still in L2."""

from collections import deque

from npusim.base.tensor import Tensor
from npusim.frontends.profile.rows import Operand, Row
from npusim.frontends.rehearsal import Arena

NOTE = (
    "An input is taken to be a tensor of its size and dtype that one of the last kernels touched."
)
_REMEMBERED_KERNELS = 3


class Addresses:
    def __init__(self) -> None:
        self.arena = Arena(1 << 40)
        self._recent: deque[list[Tensor]] = deque(maxlen=_REMEMBERED_KERNELS)

    def place(self, row: Row) -> tuple[list[Tensor | None], list[Tensor | None]]:
        if row.cache is not None:
            self._recent.clear()
        candidates = list({t.address: t for tensors in self._recent for t in tensors}.values())
        inputs = [operand and self._input(operand, candidates) for operand in row.inputs]
        outputs = [operand and self._fresh(operand) for operand in row.outputs]
        self._recent.appendleft([tensor for tensor in (*outputs, *inputs) if tensor])
        return inputs, outputs

    def _input(self, operand: Operand, candidates: list[Tensor]) -> Tensor:
        for tensor in candidates:
            if tensor.dtype is operand.dtype and tensor.size_bytes == operand.size_bytes:
                candidates.remove(tensor)
                return Tensor.at(tensor.address, operand.dtype, operand.shape)
        return self._fresh(operand)

    def _fresh(self, operand: Operand) -> Tensor:
        return Tensor.at(
            self.arena.allocate(max(1, operand.size_bytes)), operand.dtype, operand.shape
        )
