"""Writing down what a chain of machine instructions costs."""

from npusim.base.dtypes import FLOAT16, FLOAT32, UINT16, DType
from npusim.base.tensor import ceil_div
from npusim.program.instructions import Step


def chain(instructions: str, dtype: DType, elements: int, calls: int = 1) -> list[Step]:
    """Steps from text such as "muls exp adds*2", each made `calls` times."""
    words = (word.partition("*") for word in instructions.split())
    return [Step(name, dtype, elements, calls * int(times or 1)) for name, _, times in words]


def cast_steps(source: DType, target: DType, elements: int) -> list[Step]:
    """A cast at most doubles or halves the width; further ones pass through the widths between."""
    if source is target:
        return []
    narrow, wide = sorted((source, target), key=lambda dtype: dtype.size_bytes)
    if narrow.kind == wide.kind == "float" and wide.size_bytes == narrow.size_bytes:
        return [Step("cast", FLOAT32, elements, 2)]
    between = [d for d in (FLOAT16, FLOAT32) if narrow.size_bytes < d.size_bytes < wide.size_bytes]
    return [Step("cast", dtype, elements) for dtype in (*between, wide)]


def move_step(dtype: DType, elements: int, instruction: str = "move", calls: int = 1) -> Step:
    """An instruction that only rearranges bytes, whatever they mean."""
    return Step(instruction, UINT16, ceil_div(elements * dtype.size_bytes, 2), calls)
