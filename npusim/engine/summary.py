"""From a finished launch to its record in the trace."""

from collections import defaultdict

import numpy as np

from npusim.base.dtypes import Array
from npusim.engine.launch import Launch
from npusim.trace.records import INSTRUCTION_FIELDS, KernelRun, Operand

_BOUND_NAMES = {"V": "vector", "M": "cube", "S": "scalar"}
# Below this use of every resource, the pipes mostly wait for one another.
_LATENCY_BOUND_BELOW = 0.4
_ROUNDING_US = 1e-6


def summarise(launch: Launch, rows: Array) -> KernelRun:
    program, product = launch.program, launch.costs.product
    pricer = launch.pricer
    launch_us = (
        product.aicpu.launch_us
        if launch.on_aicpu
        else product.launch.base_us + product.launch.per_core_us * launch.cores_used
    )
    core_us = max((b.end_us + b.skipped_us for b in launch.blocks.values()), default=0.0)
    duration_us = launch_us + core_us

    def total(values: Array) -> float:
        return float((values * rows["weight"]).sum())

    def by_track(values: Array) -> Array:
        return np.bincount(rows["track"], values * rows["weight"], len(launch.tracks))

    # Each instruction has a time on its own pipe, and one on its core's scalar unit.
    busy_us: defaultdict[str, float] = defaultdict(float)
    core_loads_us: defaultdict[tuple[int, str, str], float] = defaultdict(float)
    times_us = zip(
        *(by_track(rows[name]) for name in ("busy_us", "own_us", "scalar_us")), strict=True
    )
    for (core, own_pipe), block, (spent_us, own_us, scalar_us) in zip(
        launch.tracks, launch.track_blocks, times_us, strict=True
    ):
        beside_cube = program.unit == "mixed" and core.startswith("vector")
        cores = launch.cores_used * (product.sub_cores if beside_cube else 1)
        for pipe, time_us, load_us in ((own_pipe, spent_us, own_us), ("S", scalar_us, scalar_us)):
            if time_us:
                # A mixed kernel has an MTE2 and a scalar pipe on both kinds of core.
                name = f"vector.{pipe}" if beside_cube and pipe in ("S", "MTE2") else pipe
                busy_us[name] += float(time_us) / cores
                core_loads_us[block, core, pipe] += float(load_us) / launch.blocks[block].weight
    loads_us = {"hbm": total(rows["hbm_us"]), "l2": total(rows["l2_us"])}
    for (_, _, pipe), load_us in core_loads_us.items():
        resource = "aicpu" if launch.on_aicpu else _BOUND_NAMES.get(pipe, "dma")
        waves = program.block_dim / launch.cores_used
        loads_us[resource] = max(loads_us.get(resource, 0.0), load_us * waves)

    startup_us = pricer.fetch_us + pricer.prologue_us
    bound = max(loads_us, key=loads_us.__getitem__)
    if launch.on_aicpu:
        bound = "aicpu"
    elif launch_us + startup_us >= core_us - startup_us:
        bound = "launch"
    elif loads_us[bound] < _LATENCY_BOUND_BELOW * (core_us - startup_us):
        bound = "latency"

    names = [name for name, _ in launch.labels]
    reads = np.array([name.startswith("gm_to_") for name in names], bool)[rows["label"]]
    writes = np.array([name.endswith("_to_gm") for name in names], bool)[rows["label"]]
    on_cube = np.array([pipe == "M" for _, pipe in launch.tracks], bool)[rows["track"]]
    lasted_us = rows["end_us"] - rows["start_us"]
    lasted_by_label, stretched_by_label = (
        np.bincount(rows["label"], lasted_us * rows["weight"] * chosen, len(names))
        for chosen in (True, lasted_us > rows["own_us"] + _ROUNDING_US)
    )
    instructions = rows[[name for name, _ in INSTRUCTION_FIELDS]].astype(INSTRUCTION_FIELDS)
    instructions["start_us"] += launch_us
    instructions["end_us"] += launch_us
    return KernelRun(
        name=program.name,
        unit=program.unit,
        block_dim=program.block_dim,
        tiles=program.tiles,
        duration_us=duration_us,
        launch_us=launch_us,
        bound=bound,
        pipe_busy={name: min(1.0, time_us / duration_us) for name, time_us in busy_us.items()},
        loads_us=loads_us,
        read_bytes=round(total(rows["size_bytes"] * reads)),
        written_bytes=round(total(rows["size_bytes"] * writes)),
        hbm_read_bytes=round(total(rows["hbm_read_bytes"])),
        hbm_written_bytes=round(total(rows["hbm_written_bytes"])),
        cube_flops=round(total(rows["operations"] * on_cube)),
        vector_operations=round(total(rows["operations"] * ~on_cube)),
        buffer_bytes={str(space): size for space, size in launch.checker.peak_bytes.items()},
        sampled=bool((rows["weight"] != 1).any()),
        hazards=(*launch.checker.found(), *program.findings),
        tracks=tuple(launch.tracks),
        labels=tuple(launch.labels),
        instructions=instructions,
        link_shares=tuple((stretched_by_label / lasted_by_label.clip(_ROUNDING_US)).tolist()),
        inputs=tuple(map(Operand.of, program.inputs)),
        outputs=tuple(map(Operand.of, program.outputs)),
        startup_us=startup_us,
        spread=product.widened(
            product.constants("", "generic").spread if launch.on_aicpu else pricer.constants.spread
        ),
        calibrated=program.kernel in product.kernels and not launch.on_aicpu,
        outline=launch.outliner.outline(),
    )
