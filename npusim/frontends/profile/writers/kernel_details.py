"""The vendor's `kernel_details.csv`, with a row for each kernel, and its `op_statistic.csv`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from npusim.base.csvfile import write_table
from npusim.base.files import PathLike
from npusim.frontends.profile.writers.operands import UNKNOWN, shape_cells
from npusim.frontends.profile.writers.tasks import Task, in_us, tasks_of, waits_ns
from npusim.product import Product
from npusim.trace import Trace
from npusim.trace.records import KernelRun

_PIPES = {
    "aic": {"mac": "M", "scalar": "S", "mte1": "MTE1", "mte2": "MTE2", "fixpipe": "FIX"},
    "aiv": {"vec": "V", "scalar": "S", "mte2": "MTE2", "mte3": "MTE3"},
}
_CORE_TIMES = {"aic": "aicore_time(us)", "aiv": "aiv_time(us)"}
_TIMES = ("Start Time(us)", "Duration(us)", "Wait Time(us)")
_SHAPES = (
    *("Input Shapes", "Input Data Types", "Input Formats"),
    *("Output Shapes", "Output Data Types", "Output Formats"),
)
_COUNTERS = (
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
_NO_GRAPH = 0xFFFFFFFF


def _header(blocks: str) -> tuple[str, ...]:
    """Older versions of the profiler call the block count "Dim", and current ones "Num"."""
    return (
        *("Device_id", "Model ID", "Task ID", "Stream ID", "Name", "Type", "OP State"),
        *("Accelerator Core", *_TIMES, f"Block {blocks}", f"Mix Block {blocks}", "HF32 Eligible"),
        *(*_SHAPES, "Context ID"),
    )


LEVEL0_COLUMNS = ("Device_id", "Name", "Type", "Accelerator Core", *_TIMES, "Block Num")
LEVEL1_COLUMNS = _header("Num")
PIPE_COLUMNS = (*LEVEL1_COLUMNS, *_COUNTERS)
STEP_COLUMN = "Step Id"


def write_kernel_details(trace: Trace, path: PathLike) -> None:
    """The `csv` format: kernels and copies in the order of the calls, each with its own time."""
    tasks = tasks_of(trace.calls, alone=True)
    rows = (
        _row(task, wait_ns, trace.product, 0, UNKNOWN)
        for task, wait_ns in zip(tasks, waits_ns(tasks), strict=True)
    )
    write_table(path, (*_header("Dim"), *_COUNTERS), rows)


def write_tasks(
    path: PathLike, tasks: Sequence[Task], columns: Sequence[str], product: Product, device_id: int
) -> None:
    """The file of a profiler's folder. Without shapes, the profiler knows no types either."""
    blank = {} if _SHAPES[0] in columns else dict.fromkeys(("Type", "Accelerator Core"), UNKNOWN)

    def cells(task: Task, wait_ns: int) -> list[object]:
        row = _row(task, wait_ns, product, device_id, "YES" if _is_hf32(task) else "NO")
        named = dict(zip(PIPE_COLUMNS, row, strict=True), **blank, **{STEP_COLUMN: task.step})
        return [named[column] for column in columns]

    write_table(path, columns, map(cells, tasks, waits_ns(tasks)))


def write_op_statistic(path: PathLike, tasks: Sequence[Task], device_id: int) -> None:
    """The computing kernels by type, the costliest first."""
    groups = defaultdict(list)
    for task in tasks:
        if task.kind == "compute":
            groups[task.type, task.core].append(task.duration_ns)
    total_ns = sum(map(sum, groups.values())) or 1
    header = ["Device_id", "OP Type", "Core Type", "Count"]
    header += [*(f"{each} Time(us)" for each in ("Total", "Min", "Avg", "Max")), "Ratio(%)"]
    rows = (
        [
            *(device_id, *key, len(own)),
            *map(in_us, (sum(own), min(own), round(sum(own) / len(own)), max(own))),
            round(100 * sum(own) / total_ns, 3),
        ]
        for key, own in sorted(groups.items(), key=lambda group: -sum(group[1]))
    )
    write_table(path, header, rows)


def _row(task: Task, wait_ns: int, product: Product, device_id: int, hf32: str) -> list[object]:
    kernel, is_collective = task.kernel, task.kind == "collective"
    return [
        *(device_id, _NO_GRAPH, task.number, task.call.stream, task.name, task.type),
        *(UNKNOWN if is_collective else "dynamic", task.core),
        *map(in_us, (task.start_ns, task.duration_ns, wait_ns)),
        kernel.block_dim,
        kernel.block_dim * product.sub_cores * (kernel.unit == "mixed"),
        *(UNKNOWN if is_collective else hf32, *shape_cells(task.call, kernel), UNKNOWN),
        *([UNKNOWN] * len(_COUNTERS) if is_collective else _counters(kernel, product)),
    ]


def _is_hf32(task: Task) -> bool:
    is_allowed = bool((task.call.arguments or {}).get("hf32")) and task.kernel.cube_flops > 0
    return is_allowed and task.kernel.inputs[0].dtype == "float32"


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
        yield UNKNOWN
    yield round(100 * on_cores_us / kernel.duration_us * cubes / product.cube.cores, 3)
