"""Rows of kernels along an axis, which a profile shows only through the shapes."""

from itertools import combinations, groupby
from math import prod

from npusim.base.errors import InputError, require
from npusim.base.tensor import Shape, Tensor
from npusim.frontends.profile.placing import Placed, reads
from npusim.kernels.spec import all_kernels


def _reduced_axes(placed: Placed, shape: Shape, result: Shape) -> set[int]:
    dim = placed.row.attrs.get("dim")
    if isinstance(dim, int) and shape:
        return {dim % len(shape)}
    if len(result) == len(shape):
        return {axis for axis, n in enumerate(shape) if n != result[axis]}
    long, wanted = [a for a, n in enumerate(shape) if n != 1], [n for n in result if n != 1]
    choices = [c for c in combinations(long, len(wanted)) if [shape[a] for a in c] == wanted]
    if not choices:
        raise InputError(f"no reduction of {list(shape)} gives {list(result)}")
    if len(choices) > 1:
        placed.plan.note("The shapes allow several choices of axes; the last are assumed.")
    return set(long) - set(choices[0])


@reads(*(k.name for k in all_kernels().values() if k.name.startswith(("Reduce", "ArgM", "LpNorm"))))
def reduction(placed: Placed) -> None:
    """Axes that are not adjacent are reduced in stages, from the innermost."""
    x = placed.input(0)
    axes = _reduced_axes(placed, x.shape, placed.output().shape)
    long = [(axis in axes, n) for axis, n in enumerate(x.shape) if n != 1]
    runs = [(goes, prod(n for _, n in run)) for goes, run in groupby(long, lambda pair: pair[0])]
    if not any(goes for goes, _ in runs):
        runs.append((True, 1))
    lengths, stages = [n for _, n in runs], [axis for axis, (goes, _) in enumerate(runs) if goes]
    for axis in reversed(stages):
        rows = x.view((prod(lengths[:axis]), lengths.pop(axis), prod(lengths[axis:])))
        if axis == stages[0]:
            placed.launch([rows])
        else:
            placed.launch([rows], x := placed.plan.temporary(lengths, x.dtype))


@reads("DequantSwigluQuant")
def dequant_swiglu_quant(placed: Placed) -> None:
    x, given = placed.input(0, 1), map(placed.optional, range(1, len(placed.inputs)))
    scales = [tensor for tensor in given if tensor and tensor.dtype.kind == "float"]
    width = x.shape[-1]
    columns = rows = None
    if x.dtype.kind != "float" and scales:
        columns = _vector(scales.pop(0), width)
        if scales and scales[0].elements * width == x.elements:
            rows = scales.pop(0)
    if any(tensor and tensor.dtype.kind != "float" for tensor in placed.inputs[1:]):
        placed.plan.note("The rows that each expert got are not recorded; all are taken as used.")
    smooth = _vector(scales[-1], width // 2) if scales else None
    placed.launch([x, columns, rows, smooth])


def _vector(tensor: Tensor | None, length: int) -> Tensor | None:
    """A scale for each column. Of a table with a row for each expert, one row stands for all."""
    return tensor.view((length,)) if tensor and tensor.elements >= length else None


@reads("RotaryPositionEmbedding", "InterleaveRope", "RotaryPositionEmbeddingGrad")
def rotary(placed: Placed) -> None:
    x, cos, sin = (placed.input(index, 2) for index in range(3))
    attrs = placed.row.attrs
    if not attrs:
        placed.plan.note("The rotation's mode is not recorded; halves are assumed.")
    if placed.kernel.endswith("Grad") and placed.optional(3):
        placed.plan.note("The gradients of cos and sin are not timed.")
    if cos.ndim < x.ndim or cos.shape[-1] != x.shape[-1]:
        # Tables of [position, feature], which the call first widens to whole lines.
        require(cos.shape[-2] in x.shape[1:], "cos has no axis of positions")
        axis = x.shape.index(cos.shape[-2], 1)
        shape = [n if a in (axis, x.ndim - 1) else 1 for a, n in enumerate(x.shape)]
        cos, sin = (placed.plan.temporary(shape, x.dtype) for _ in range(2))
    tables = [table._replace(dtype=x.dtype) for table in (cos, sin)]
    placed.launch([x, *tables], mode=int(attrs.get("rotaryMode") == "interleaved"))
