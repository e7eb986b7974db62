"""Rows of matmuls: plain, quantised and grouped."""

from itertools import product
from math import prod
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.errors import InputError, require
from npusim.base.tensor import Shape, Tensor, broadcast_shape, ceil_div, round_up
from npusim.frontends.profile.placing import Placed, reads
from npusim.program.buffers import BLOCK_BYTES

_TRANSPOSE_ATTRS = (
    ("transpose_x1", "adj_x1", "transpose_x"),
    ("transpose_x2", "adj_x2", "transpose_weight"),
)


def _is_fractal(placed: Placed, index: int) -> bool:
    operand = placed.row.inputs[index]
    return bool(operand and operand.format.startswith("FRACTAL_NZ"))


def _unblocked(tensor: Tensor) -> Tensor:
    require(tensor.ndim > 3, f"{list(tensor.shape)} is not FRACTAL_NZ")
    *batch, across, down, height, width = tensor.shape
    return tensor.view((*batch, down * height, across * width))


def _result(placed: Placed) -> Tensor:
    out, operand = placed.output(0, 2), placed.row.outputs[0]
    return _unblocked(out) if operand and operand.format.startswith("FRACTAL_NZ") else out


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.permute(*range(tensor.ndim - 2), tensor.ndim - 1, tensor.ndim - 2)


def _oriented(placed: Placed, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """The first two inputs, each transposed or not so that they give a result of this size."""
    inputs = [placed.input(index, 2) for index in (0, 1)]
    fractal = [_is_fractal(placed, index) for index in (0, 1)]
    choices = []
    for index, keys in enumerate(_TRANSPOSE_ATTRS):
        stored = _unblocked(inputs[index]) if fractal[index] else inputs[index]
        told = [placed.row.attrs[key] for key in keys if key in placed.row.attrs]
        choices.append(
            [_transposed(stored) if flag else stored for flag in told[:1] or (False, True)]
        )
    fitting = []
    for a, b in product(*choices):
        pairs = (a.shape[-2], rows), (b.shape[-1], columns), (a.shape[-1], b.shape[-2])
        # Blocks are padded, to at most 32 elements.
        unit = 32 if any(fractal) else 1
        if all(round_up(x, unit) == round_up(y, unit) for x, y in pairs):
            fitting.append((a, b))
    if not fitting or fitting[0][0].dtype.size_bytes < fitting[0][1].dtype.size_bytes:
        raise InputError("no matmul of the inputs gives the output")
    if len(fitting) > 1:
        placed.plan.note("Where shapes leave it open, a matrix is taken not to be transposed.")
    a, b = fitting[0]
    depth = min(a.shape[-1], b.shape[-2])
    return a.narrow(-2, 0, rows).narrow(-1, 0, depth), b.narrow(-2, 0, depth).narrow(-1, 0, columns)


def _multiply(
    placed: Placed, kernel: str, inputs: list[Tensor | None], out: Tensor, **more: Any
) -> None:
    batches = [tensor.view(tensor.shape[:-2]) for tensor in (*inputs[:2], out) if tensor]
    fits = prod(broadcast_shape(*batches[:2])) == batches[2].elements
    require(fits, "the batches of the inputs do not give the output's")
    out = out.view((*broadcast_shape(*batches[:2]), *out.shape[-2:])) if out.is_contiguous else out
    fractal = _is_fractal(placed, 0), _is_fractal(placed, 1)
    placed.plan.launch(kernel, inputs, [out], fractal=fractal, **more)


def _row_of(tensor: Tensor | None, columns: int) -> Tensor | None:
    """A value for each column. A tensor that has fewer stands for them with its first."""
    return tensor and tensor.view((columns,), (int(tensor.elements >= columns),))


@reads("MatMulV2", "BatchMatMulV2")
def matmul(placed: Placed) -> None:
    out = _result(placed)
    a, b = _oriented(placed, *out.shape[-2:])
    name = "BatchMatMulV2" if prod(b.shape[:-2]) > 1 else "MatMulV2"
    bias = _row_of(placed.optional(2), out.shape[-1])
    _multiply(placed, name, [a, b, bias], out, hf32=bool(placed.row.attrs.get("hf32")))


@reads("TransposeBatchMatMul")
def transpose_batch_matmul(placed: Placed) -> None:
    """The output is [rows, batch, columns], and the first input may be laid out so too."""
    a, b = placed.input(0), placed.input(1)
    b = _unblocked(b) if _is_fractal(placed, 1) else b
    require(a.ndim == b.ndim == 3, "the inputs are not batches of matrices")
    a = a if a.shape[0] == b.shape[0] else a.permute(1, 0, 2)
    b = b if b.shape[1] == a.shape[2] else _transposed(b)
    (batch, rows, depth), columns = a.shape, b.shape[2]
    if b.shape[:2] != (batch, depth) or placed.output().elements != rows * batch * columns:
        raise InputError("no matmul of the inputs gives the output")
    out = placed.output().view((rows, batch, columns)).permute(1, 0, 2)
    _multiply(placed, "TransposeBatchMatMul", [a, b], out)


@reads("QuantBatchMatmulV3")
def quant_matmul(placed: Placed) -> None:
    out = _result(placed)
    rows, columns = out.shape[-2:]
    # Files place the optional inputs differently, so each is known by its length and dtype.
    extras = [t for index in range(3, len(placed.inputs)) if (t := placed.optional(index))]
    by_row = [t for t in extras if t.dtype.name == "float32" and t.elements == rows]
    bias = next((t for t in extras if t not in by_row[-1:] and t.elements == columns), None)
    scale = _row_of(placed.optional(2), columns)
    a, b = _oriented(placed, rows, columns)
    token_scale = by_row[-1] if by_row else None
    if a.dtype.kind == "float" and any(t.ndim > 2 for t in filter(None, placed.inputs[2:])):
        placed.plan.note("The cube applies MX block scales as it multiplies; they are not timed.")
        scale = token_scale = None
    if placed.attribute(bool, "quantises_input"):
        plan, shape = placed.plan, placed.input(0).shape
        scale = scale or plan.temporary((columns,), dt.FLOAT32)
        token_scale = plan.temporary((prod(shape[:-1]),), dt.FLOAT32)
        wide = plan.temporary(shape, dt.BFLOAT16)
        plan.launch("DynamicQuant", [wide], [placed.input(0), token_scale])
    _multiply(placed, placed.kernel, [a, b, scale, token_scale, _row_of(bias, columns)], out)


@reads("WeightQuantBatchMatmulV2")
def weight_quant_matmul(placed: Placed) -> None:
    out = placed.output(0, 2)
    require(out.ndim == 2, "the output is not a matrix")
    rows, columns = out.shape
    scale, offset, *rest = (_row_of(placed.optional(n), columns) for n in range(2, 7))
    if not scale:
        raise InputError("the scale is not recorded")
    if placed.input(2).elements > columns:
        placed.plan.note("Scales for groups of rows are timed as one scale for each column.")
    a, b = _oriented(placed, rows, columns)
    require(a.ndim == b.ndim == 2, "the inputs are not matrices")
    placed.launch([a, b, scale, offset, rest[-1] or rest[0]], out)


@reads("GroupedMatmul")
def grouped_matmul(placed: Placed) -> None:
    out = placed.output(0, 2)
    require(out.ndim < 4 and placed.input(0).ndim == 2, "x and the output are not matrices")
    if out.ndim == 3:
        return _grouped_gradient(placed, out)
    rows, columns = out.shape
    a, b = _oriented(placed, rows, columns)
    require(a.ndim == 2 and b.ndim < 4, "the weights are not a list of matrices")
    b = b if b.ndim == 3 else b.expand((1, *b.shape))
    groups = b.shape[0]
    bias, scale = (
        t.view((groups, columns)) if t and t.elements == groups * columns else None
        for t in map(placed.optional, (2, 3))
    )
    by_row = placed.optional(8)
    token_scale = by_row if by_row and by_row.elements == rows else None
    ends, fractal = _group_ends(placed, rows, groups), (False, _is_fractal(placed, 1))
    return placed.launch([a, b, scale, token_scale, bias], out, ends=ends, fractal=fractal)


@reads("GroupedMatmulSwigluQuant")
def grouped_swiglu(placed: Placed) -> None:
    plan, x, stored = placed.plan, placed.input(0), placed.input(1, 3)
    is_fractal = _is_fractal(placed, 1)
    weight = _unblocked(stored) if is_fractal else stored
    fits = (x.ndim, weight.ndim) == (2, 3) and x.shape[1] == weight.shape[1]
    require(fits and x.dtype is weight.dtype, "x and the weights cannot be multiplied")
    (groups, depth, columns), rows = weight.shape, x.shape[0]
    if (
        placed.row.cache is not None
        and plan.product.library.needs_blocked_layouts
        and not is_fractal
    ):
        lanes, edge = BLOCK_BYTES // x.dtype.size_bytes, plan.product.cube.edge
        shape = groups, ceil_div(columns, lanes), ceil_div(depth, edge), edge, lanes
        blocked = plan.temporary(shape, x.dtype)
        plan.launch("TransData", [weight], [blocked], format="FRACTAL_NZ", to_blocked=True)
        weight, is_fractal = blocked.view(weight.shape), True
    scales = placed.input(2), placed.input(3)
    require(scales[0].elements >= columns and scales[1].elements >= rows, "the scales are too few")
    ends = _group_ends(placed, rows, groups)
    placed.launch([x, weight, *scales], ends=ends, is_fractal=is_fractal)


def _group_ends(placed: Placed, rows: int, groups: int) -> Shape:
    ends: Shape = placed.attribute(Shape, "group_list")
    if ends:
        if len(ends) != groups or sorted((0, *ends, rows)) != [0, *ends, rows] or not ends[-1]:
            raise InputError("group_list does not give the row at which each group ends")
        return ends
    plan = placed.plan
    if _is_fractal(placed, 1):
        # Weights in blocks mean serving, where a card keeps room for the tokens of all its peers.
        cards = plan.product.interconnect.cards_per_server
        rows = ceil_div(rows, cards)
        groups = min(groups, ceil_div(rows, plan.product.cube.edge))
        plan.note(
            f"The group list is not recorded. One row in {cards} is taken to hold a token, in "
            f"equal groups of at least {plan.product.cube.edge}; the true time may be far off."
        )
    else:
        plan.note("The group list is not recorded. All rows are taken to be used, in equal groups.")
    return tuple(rows * (group + 1) // groups for group in range(groups))


def _grouped_gradient(placed: Placed, out: Tensor) -> None:
    """The weights' gradient, where the groups cut the inner axis."""
    groups, rows, columns = out.shape
    a, b = _oriented(placed, rows, columns)
    require(a.ndim == b.ndim == 2, "the inputs are not matrices")
    depth = max(1, a.shape[1] // groups)
    a = a.view((groups, rows, depth), (depth * a.strides[1], *a.strides))
    b = b.view((groups, depth, columns), (depth * b.strides[0], *b.strides))
    placed.plan.note("The group list is not recorded. The groups are taken to be equal.")
    _multiply(placed, "GroupedMatmul", [a, b], out)
