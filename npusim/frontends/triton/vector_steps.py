"""The vector instructions that stand for an op on a block."""

from collections.abc import Sequence

from npusim.base.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT32, INT64
from npusim.base.tensor import ceil_div, round_up
from npusim.frontends.triton.functions import FUNCTIONS
from npusim.frontends.triton.recording import Value
from npusim.product.fields import Vector
from npusim.program import Step
from npusim.program.steps import cast_steps, chain, move_step

_INSTRUCTIONS = {
    **{name: name for name in ("add", "sub", "mul", "div", "min", "max", "abs", "shift")},
    **{name: function.instructions for name, function in FUNCTIONS.items()},
    "compare": "compare",
    "and": "bitwise",
    "bitwise": "bitwise",
    "floordiv": "cast*2 div cast",
    "mod": "div cast*2 mul sub",
    "clamp": "max min",
    "where": "select",
    "fma": "mul add",
    "addptr": "muls add",
}
_WITH_A_SCALAR = {
    **dict.fromkeys(("add", "sub"), "adds"),
    **dict.fromkeys(("min", "max"), "maxs"),
    "mul": "muls",
    "compare": "compares",
    "div": "duplicate div",
}
_MOVES = {"transpose": "transpose", "gather": "gather", "flip": "gather", "split": "gather"}


def is_elementwise(value: Value) -> bool:
    return value.name in _INSTRUCTIONS or value.name == "cast"


def scalar_step(values: float) -> Step:
    return Step("scalar", INT32, round(values))


def elementwise_steps(
    value: Value, inputs: Sequence[Value], elements: int, vector: Vector
) -> list[Step]:
    dtype, name = value.working, value.name
    if name == "cast":
        return cast_steps(inputs[0].dtype, value.dtype, elements) or [move_step(dtype, elements)]
    has_scalar = value.shape and any(not each.shape for each in inputs)
    instructions = (has_scalar and _WITH_A_SCALAR.get(name)) or _INSTRUCTIONS[name]
    if dtype.kind == "bool":
        # A mask has a bit for each element.
        return chain(instructions, FLOAT16, ceil_div(elements, 16))
    if name == "compare" and dtype is INT32 and not vector.register_based:
        # The vendor's guide says that these fall back on the scalar unit, as int64 does.
        dtype = INT64
    if dtype is BFLOAT16 and name != "where":
        widening = cast_steps(dtype, FLOAT32, elements) * (1 + sum(bool(v.shape) for v in inputs))
        return [*widening, *chain(instructions, FLOAT32, elements)]
    return chain(instructions, dtype, elements)


def rearranging_steps(
    value: Value, detail: Sequence[int], elements: int, share: float, vector: Vector
) -> list[Step]:
    """One core has `elements` of the result, and this `share` of the lines of a fold or a sort."""
    dtype = FLOAT32 if value.working is BFLOAT16 else value.working
    if value.name == "arange":
        return [scalar_step(8), *chain("adds", dtype, ceil_div(elements, 4), 4)]
    if value.name == "histogram":
        return [scalar_step(detail[0] if detail else elements)]
    if value.name not in ("reduce", "scan", "sort"):
        return [move_step(value.dtype, elements, _MOVES.get(value.name, "move"))]
    lines, length, is_last_axis = detail
    lines, lanes = max(1, round(lines * share)), vector.width_bytes // dtype.size_bytes
    if value.name == "sort":
        return chain("sort", FLOAT32, 2 * lines * length, max(1, length.bit_length() // 2 - 1))
    if value.name == "scan":
        return chain("move add", dtype, lines * length, (length - 1).bit_length())
    # Each line is halved until it fits one repeat, which a last instruction reduces.
    left = min(length, lanes) if is_last_axis else 1
    halvings = (ceil_div(length, left) - 1).bit_length()
    calls = min(1, halvings) if vector.register_based else halvings
    elements = round_up(ceil_div(lines * (length - left), calls or 1), lanes)
    steps = chain("add", dtype, elements, calls) if calls else []
    return steps + chain("reduce" if is_last_axis else "move", dtype, lines * left)
