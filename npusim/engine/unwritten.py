"""Reads of bytes that nothing has written, in a core's own buffers.

Correct kernels often compute on the unwritten padding of a tile and never store it. So a partly
written tile only taints what is made from it, and a report follows if that taint leaves the core.
"""

from collections.abc import Callable, Sequence

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Space, Tensor
from npusim.engine.hazards import Access
from npusim.product import Product
from npusim.program import Compute, Matmul, Work

# A byte's mark is 0 once written. From 2 up, it names the read that tainted the byte.
_NEVER = 1
_MOVING = ("transpose", "gather", "sort")

# Gets the view that was read, the read, and the instruction that let the result out, if another.
Report = Callable[[Tensor, Access, Access | None], None]


class UnwrittenBytes:
    def __init__(self, product: Product, report: Report) -> None:
        self._product, self._report = product, report
        self._maps: dict[tuple[Space, int], Array] = {}
        self._arrays: dict[Tensor, Array] = {}
        self._causes: dict[tuple[str, str], tuple[int, Tensor, Access]] = {}

    def follow(
        self, work: Work, reads: Sequence[Tensor], writes: Sequence[Tensor], access: Access
    ) -> None:
        taints = [
            self._taint(view, access, is_kept=any(view.address == w.address for w in writes))
            for view in reads
        ]
        if type(work) is Matmul:
            taints = [_along(taints[0], 1), _along(taints[1], 0), *taints[2:]]
        elif type(work) is Compute and (
            work.registers or any(step.instruction in _MOVING for step in work.steps)
        ):
            taints = []
        found = [taint for taint in taints if taint is not None]
        if found and not writes:
            self._escaped(found[0], access)
        for view in writes:
            spread = _spread(found, view) if found else None
            if view.space is not Space.GM:
                marks = self._marks(view)
                every_byte = np.iinfo(marks.dtype).max // 255
                marks[...] = 0 if spread is None else spread.astype(marks.dtype) * every_byte
            elif spread is not None:
                self._escaped(spread, access)

    def _marks(self, view: Tensor) -> Array:
        marks = self._arrays.get(view)
        if marks is None:
            key, size = (view.space, view.sub_core), view.dtype.size_bytes
            if key not in self._maps:
                self._maps[key] = np.full(
                    self._product.capacity_bytes(view.space), _NEVER, np.uint8
                )
            if len(self._arrays) > 1024:
                self._arrays.clear()
            strides = [stride * size for stride in view.strides]
            marks = np.ndarray(view.shape, f"u{size}", self._maps[key], view.address, strides)
            self._arrays[view] = marks
        return marks

    def _taint(self, view: Tensor, access: Access, is_kept: bool) -> Array | None:
        """`is_kept` says that the view is also a destination, perhaps read only to be preserved."""
        if view.space is Space.GM or not self._marks(view).any():
            return None
        marks = self._marks(view).astype(np.uint8)
        never = marks == _NEVER
        if never.all() and not is_kept:
            self._report(view, access, None)
            return None
        cause = min(255, len(self._causes) + 2), view, access
        marks[never] = self._causes.setdefault((access.name, access.source), cause)[0]
        return marks

    def _escaped(self, taint: Array, access: Access) -> None:
        mark = taint.max(initial=0)
        for number, view, first in self._causes.values():
            if number == mark:
                self._report(view, first, None if first.source == access.source else access)
                return


def _along(taint: Array | None, axis: int) -> Array | None:
    return None if taint is None else taint.max(axis, keepdims=True)


def _spread(taints: list[Array], view: Tensor) -> Array | None:
    """The taint of a result, from the sources that it follows element by element or reduces."""
    spread = None
    for taint in taints:
        if taint.size == view.elements:
            taint = taint.reshape(view.shape)
        pairs = list(zip(taint.shape, view.shape, strict=False))
        if taint.ndim == view.ndim and all(a == b or 1 in (a, b) for a, b in pairs):
            taint = taint.max(tuple(n for n, (_, b) in enumerate(pairs) if b == 1), keepdims=True)
            spread = taint if spread is None else np.maximum(spread, taint)
    return spread
