"""A trace as the vendor's `kernel_details.csv`: one row per kernel."""

import re
from collections.abc import Iterator, Sequence

from npusim.base.csvfile import write_table
from npusim.base.files import PathLike
from npusim.base.tensor import Tensor
from npusim.product import Product
from npusim.trace import Trace
from npusim.trace.records import Call, KernelRun, Operand
from npusim.trace.summaries import timed_kernels

_PIPES = {
    "aic": {"mac": "M", "scalar": "S", "mte1": "MTE1", "mte2": "MTE2", "fixpipe": "FIX"},
    "aiv": {"vec": "V", "scalar": "S", "mte2": "MTE2", "mte3": "MTE3"},
}
_CORE_TIMES = {"aic": "aicore_time(us)", "aiv": "aiv_time(us)"}
_HEADER = (
    *("Device_id", "Model ID", "Task ID", "Stream ID", "Name", "Type", "OP State"),
    *("Accelerator Core", "Start Time(us)", "Duration(us)", "Wait Time(us)"),
    *("Block Dim", "Mix Block Dim", "HF32 Eligible"),
    *("Input Shapes", "Input Data Types", "Input Formats"),
    *("Output Shapes", "Output Data Types", "Output Formats"),
    "Context ID",
    *(
        column
        for core, pipes in _PIPES.items()
        for column in (
            _CORE_TIMES[core],
            f"{core}_total_cycles",
            *(f"{core}_{pipe}_{kind}" for pipe in pipes for kind in ("time(us)", "ratio")),
            f"{core}_icache_miss_rate",
        )
    ),
    "cube_utilization(%)",
)
_TASKS = {"vector": "AI_VECTOR_CORE", "cube": "AI_CORE", "mixed": "MIX_AIC", "aicpu": "AI_CPU"}
_DTYPES = {"float32": "FLOAT", "float64": "DOUBLE", "bfloat16": "DT_BF16"}
_NO_GRAPH = 0xFFFFFFFF
_UNKNOWN = "N/A"
# Kernels that see their tensors as [outer, axis, inner].
_BY_ROWS = re.compile("Softmax|Norm|Reduce|ArgM|DynamicQuant")
_ATTENTION = ("FlashAttentionScore", "FusedInferAttentionScore")
# How a profile shows that attention is causal.
_CAUSAL_MASK = Operand("bool", (2048, 2048), ())

_Side = Sequence[Operand | None]


def write_kernel_details(trace: Trace, path: PathLike) -> None:
    write_table(path, _HEADER, _rows(trace))


def _rows(trace: Trace) -> Iterator[list[object]]:
    launches = ((call, *timed) for call in trace.calls for timed in timed_kernels(call))
    for task, (call, start_us, kernel) in enumerate(launches):
        name = call.op if call.op == kernel.name else f"{call.op}_{kernel.name}_{kernel.name}"
        beside = kernel.block_dim * trace.product.sub_cores * (kernel.unit == "mixed")
        inputs, outputs = _operands(call, kernel)
        yield [
            *(0, _NO_GRAPH, task, 0, name, kernel.name, "dynamic"),
            _TASKS.get(kernel.unit, _UNKNOWN),
            *(round(start_us, 3), round(kernel.duration_us, 3), 0),
            *(kernel.block_dim, beside, _UNKNOWN, *_cells(inputs), *_cells(outputs), _UNKNOWN),
            *_counters(kernel, trace.product),
        ]


def _counters(kernel: KernelRun, product: Product) -> Iterator[object]:
    """As in the profiler, ratios are of the on-core time, and cycles are summed over cores."""
    is_mixed, on_cores_us = kernel.unit == "mixed", kernel.duration_us - kernel.launch_us
    cubes = min(kernel.block_dim, product.cube.cores) * (is_mixed or kernel.unit == "cube")
    vectors = min(kernel.block_dim, product.vector.cores) * (kernel.unit == "vector")
    counts = {"aic": cubes, "aiv": cubes * product.sub_cores if is_mixed else vectors}
    for core, count in counts.items():
        core_us = on_cores_us if count else 0.0
        yield from (round(core_us, 3), round(core_us * product.clock_mhz * count))
        for pipe in _PIPES[core].values():
            is_twin = is_mixed and core == "aiv" and pipe in ("S", "MTE2")
            share = kernel.pipe_busy.get(f"vector.{pipe}" if is_twin else pipe, 0.0)
            busy_us = min(core_us, share * kernel.duration_us)
            yield from (round(busy_us, 3), round(busy_us / (core_us or 1), 3))
        yield _UNKNOWN
    yield round(100 * on_cores_us / kernel.duration_us * cubes / product.cube.cores, 3)


def _cells(operands: _Side) -> tuple[str, str, str]:
    if not operands:
        return _UNKNOWN, _UNKNOWN, _UNKNOWN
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
