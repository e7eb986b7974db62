"""A kernel's tensors, as the vendor's profiler lists them."""

import re
from collections.abc import Sequence
from math import prod

from npusim.base.tensor import Tensor
from npusim.trace.records import Call, KernelRun, Operand

UNKNOWN = "N/A"
_DTYPES = {"float32": "FLOAT", "float64": "DOUBLE", "bfloat16": "DT_BF16"}
# Kernels that see their tensors as [outer, axis, inner].
_BY_ROWS = re.compile("Softmax|Norm|Reduce|ArgM|DynamicQuant")
_ATTENTION = ("FlashAttentionScore", "FusedInferAttentionScore")
# How a profile shows that attention is causal.
_CAUSAL_MASK = Operand("bool", (2048, 2048), ())

_Side = Sequence[Operand | None]


def shape_cells(call: Call, kernel: KernelRun) -> list[str]:
    """The shapes, the data types and the formats of the inputs, and then of the outputs."""
    return [cell for side in _operands(call, kernel) for cell in _cells(side)]


def _cells(operands: _Side) -> tuple[str, str, str]:
    if not operands:
        return UNKNOWN, UNKNOWN, UNKNOWN
    shapes = ";".join(",".join(map(str, t.shape)) if t else "" for t in operands)
    dtypes = (_DTYPES.get(t.dtype, t.dtype.upper()) if t else "DT_UNDEFINED" for t in operands)
    return f'"{shapes}"', ";".join(dtypes), ";".join("ND" if t else "NULL" for t in operands)


def _operands(call: Call, kernel: KernelRun) -> tuple[_Side, _Side]:
    """The kernel's tensors as the vendor's kernel of that type lists them."""
    arguments = call.arguments or {}
    if call.basis == "generic" and arguments.keys() >= {"inputs", "outputs"}:
        inputs = [_distinct(Operand.of(t)) for t in arguments["inputs"]]
        return inputs, [Operand.of(t) for t in arguments["outputs"]]
    inputs, outputs = [_distinct(t) for t in kernel.inputs], list(kernel.outputs)
    if call.arguments is None:
        return inputs, outputs
    if kernel.name in _ATTENTION:
        return _attention(kernel, bool(arguments.get("causal")))
    if kernel.name.startswith("MoeDistribute"):
        return _routing(kernel, arguments["top_k"], arguments["ranks"])
    if "matmul" in kernel.name.lower():
        # Any further output is workspace.
        return [*map(_matrix, inputs[:2]), *inputs[2:]], outputs[:1]
    if kernel.name == "Transpose":
        return [_stored(t) for t in inputs], [_stored(t) for t in outputs]
    if _BY_ROWS.search(kernel.name):
        tensors = [t for t in (*arguments.values(), *call.outputs) if isinstance(t, Tensor)]
        shapes = {t.elements: t.shape for t in reversed(tensors)}
        inputs, outputs = (
            [t._replace(shape=shapes.get(t.elements, t.shape)) for t in side]
            for side in (inputs, outputs)
        )
    return inputs, outputs


def _attention(kernel: KernelRun, is_causal: bool) -> tuple[_Side, _Side]:
    query, key, value, *masks = kernel.inputs
    tensors = [query, key, value, kernel.outputs[0]]
    statistics = Operand("float32", (*query.shape[:3], 8), ())
    if all(t.strides[1] < t.strides[2] for t in tensors[:3]):
        tensors = [t._replace(shape=tuple(t.shape[n] for n in (0, 2, 1, 3))) for t in tensors]
    mask = _CAUSAL_MASK if is_causal else next(iter(masks), None)
    if kernel.name == "FusedInferAttentionScore":
        return [*tensors[:3], None, mask], tensors[3:]
    return [*tensors[:3], None, None, None, mask], [statistics, statistics, None, tensors[3]]


def _routing(kernel: KernelRun, top_k: int, ranks: int) -> tuple[_Side, _Side]:
    """A rank keeps room for every token of every rank, once for each of the token's experts."""
    x = kernel.inputs[0]
    count, width = prod(x.shape[:-1]), prod(x.shape[-1:])
    tokens, room = (x._replace(shape=(rows, width)) for rows in (count, count * top_k * ranks))
    experts = Operand("int32", (count, top_k), ())
    return ([tokens, experts], [room]) if "Dispatch" in kernel.name else ([room, experts], [tokens])


def _distinct(operand: Operand) -> Operand:
    """The operand with each broadcast axis reduced to length 1."""
    pairs = zip(operand.shape, operand.strides, strict=True)
    return operand._replace(shape=tuple(n if stride else min(n, 1) for n, stride in pairs))


def _stored(operand: Operand) -> Operand:
    """The operand with its axes in memory order."""
    order = sorted(range(len(operand.shape)), key=lambda axis: -operand.strides[axis])
    return operand._replace(shape=tuple(operand.shape[axis] for axis in order))


def _matrix(operand: Operand) -> Operand:
    if len(operand.shape) < 2 or operand.strides[-1] <= operand.strides[-2]:
        return operand
    *batch, rows, columns = operand.shape
    return operand._replace(shape=(*batch, columns, rows))
