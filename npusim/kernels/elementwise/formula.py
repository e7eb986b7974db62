"""What an elementwise kernel computes, and the instructions that it takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT16, FLOAT32, Array, DType, widened
from npusim.product import Product
from npusim.program import Step
from npusim.program.steps import cast_steps, chain, move_step


@dataclass(frozen=True)
class Formula:
    """`function` gets 16-bit floats as float32, and its result is rounded once, as it is stored.

    `instructions` names the machine instructions for one pass, as in "muls exp adds*2". `half`
    says that they run on float16 itself, where the chip has no registers to widen it in.
    `temporaries` counts the tiles of scratch that they need there. With no instructions the
    kernel only converts or moves its input, which `function` then gets as it is.
    """

    function: Callable[..., Any]
    instructions: str = ""
    half: bool = False
    temporaries: int = 0

    def evaluate(self, *tiles: Array) -> Any:
        return self.function(*map(widened, tiles)) if self.instructions else self.function(*tiles)

    def by_table(self, source: DType, target: DType) -> Callable[[Array], Array]:
        """Speed trick: NumPy converts 16-bit floats slowly, and they have only 65,536 values."""

        @cache
        def table() -> Array:
            results = np.empty(1 << 16, target.numpy)
            results[...] = self.evaluate(np.arange(1 << 16, dtype=np.uint16).view(source.numpy))
            return results

        return lambda tile: table().take(tile.view(np.uint16), mode="wrap")

    def working_dtype(self, product: Product, dtypes: Sequence[DType]) -> DType:
        """The dtype that the instructions run on, given those of the operands."""
        dtype = max(dtypes, key=lambda d: (d.kind in ("float", "complex"), d.size_bytes))
        keeps_half = self.half and dtype is FLOAT16 and not product.vector.register_based
        is_narrow = dtype.kind == "float" and dtype.size_bytes < 4
        return FLOAT32 if is_narrow and self.instructions and not keeps_half else dtype

    def steps(
        self, working: DType, inputs: Sequence[DType], outputs: Sequence[DType], elements: int
    ) -> list[Step]:
        if not self.instructions:
            return cast_steps(inputs[0], outputs[0], elements) or [move_step(working, elements)]
        return [
            *(step for dtype in inputs for step in cast_steps(dtype, working, elements)),
            *chain(self.instructions, working, elements),
            *(step for dtype in outputs for step in cast_steps(working, dtype, elements)),
        ]


def unchanged(tile: Array) -> Array:
    return tile
