"""Speed trick: a timing loop launches a long kernel again and again on the same bytes."""

import hashlib
from collections.abc import Callable, Hashable
from typing import NamedTuple

from npusim.base.dtypes import Array
from npusim.engine.memory import Operands
from npusim.program.programs import Traced
from npusim.trace.records import KernelRun

# A shorter kernel is as quick to run as its operands are to compare.
_LEAST_INSTRUCTIONS = 20_000


class _Outcome(NamedTuple):
    key: Hashable
    run: KernelRun
    outputs: list[Array]


class Relaunches:
    """Holds the outputs of the latest kernel that was launched twice in a row."""

    def __init__(self, operands: Operands) -> None:
        self._operands = operands
        self._latest: Traced | None = None
        self._outcome: _Outcome | None = None

    def run(self, traced: Traced, l2_state: Hashable, launch: Callable[[], KernelRun]) -> KernelRun:
        if traced is not self._latest or traced.instructions < _LEAST_INSTRUCTIONS:
            self._latest, self._outcome = traced, None
            return launch()
        outputs, digest = list(map(self._operands.array, traced.outputs)), hashlib.sha256()
        for array in (*map(self._operands.array, traced.inputs), *outputs):
            digest.update(array.data)
        key = l2_state, digest.digest()
        if self._outcome and self._outcome.key == key:
            for array, values in zip(outputs, self._outcome.outputs, strict=True):
                array[...] = values
        else:
            self._outcome = _Outcome(key, launch(), [array.copy() for array in outputs])
        return self._outcome.run
