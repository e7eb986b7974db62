"""Calls and kernels as plain data: the entries of the JSON contract, and the rows of tables."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from npusim.trace.elapsed import Elapsed, elapsed
from npusim.trace.groups import region_tree
from npusim.trace.records import Call, KernelRun

COUNTS = (
    *("read_bytes", "written_bytes", "hbm_read_bytes", "hbm_written_bytes"),
    *("cube_flops", "vector_operations"),
)


def stretch(call: Call) -> float:
    """How many times as long other streams made it."""
    return 1 + (call.slowed_us and call.slowed_us / call.duration_us)


def timed_kernels(call: Call) -> Iterator[tuple[float, KernelRun]]:
    """Each kernel of a call, with its start."""
    start_us, pace = call.start_us, stretch(call)
    for kernel in call.kernels:
        yield start_us, kernel
        start_us += kernel.duration_us * pace


def stretched_kernels(call: Call) -> Iterator[tuple[float, KernelRun]]:
    """The same, with what other streams added spread evenly over each kernel's instructions."""
    factor = stretch(call)
    for start_us, run in timed_kernels(call):
        if factor == 1:
            yield start_us, run
            continue
        rows = run.instructions.copy()
        for field in ("start_us", "end_us"):
            rows[field] *= factor
        duration_us, launch_us = run.duration_us * factor, run.launch_us * factor
        yield (
            start_us,
            replace(run, instructions=rows, duration_us=duration_us, launch_us=launch_us),
        )


def kernel_entry(kernel: KernelRun, start_us: float, clock_mhz: float) -> dict[str, Any]:
    return {
        "name": kernel.name,
        "unit": kernel.unit,
        "start_us": start_us,
        "duration_us": kernel.duration_us,
        "low_us": kernel.duration_us / kernel.spread,
        "high_us": kernel.duration_us * kernel.spread,
        "launch_us": kernel.launch_us,
        "cycles": round(kernel.duration_us * clock_mhz),
        "block_dim": kernel.block_dim,
        "tiles": kernel.tiles,
        "bound": kernel.bound,
        "pipe_busy": dict(kernel.pipe_busy),
        **{name: getattr(kernel, name) for name in COUNTS},
        "sampled": kernel.sampled,
    }


def call_entry(call: Call, clock_mhz: float) -> dict[str, Any]:
    duration_us = call.duration_us
    low_us, high_us = call.interval_us
    longest = max(call.kernels, key=lambda kernel: kernel.duration_us, default=None)
    pipe_busy: dict[str, float] = {}
    for kernel in call.kernels:
        for pipe, share in kernel.pipe_busy.items():
            pipe_busy[pipe] = pipe_busy.get(pipe, 0.0) + share * kernel.duration_us / duration_us
    return {
        "op": call.op,
        "start_us": call.start_us,
        "duration_us": duration_us,
        "low_us": low_us,
        "high_us": high_us,
        "calibrated": all(kernel.calibrated for kernel in call.kernels),
        "cycles": round(duration_us * clock_mhz),
        "block_dim": longest.block_dim if longest else 0,
        "bound": longest.bound if longest else "none",
        "basis": call.basis,
        "values": call.values,
        "pipe_busy": pipe_busy,
        **{name: sum(getattr(kernel, name) for kernel in call.kernels) for name in COUNTS},
        "stream": call.stream,
        "end_us": call.end_us,
        "host_us": call.host_us,
        "peers_us": call.peers_us,
        "region": call.region,
        "module": call.module,
        "source": call.source,
        "notes": list(call.notes),
        "kernels": [kernel_entry(k, start_us, clock_mhz) for start_us, k in timed_kernels(call)],
    }


def elapsed_entry(elapsed: Elapsed) -> dict[str, Any]:
    return {
        "elapsed_us": elapsed.time_us,
        "elapsed_low_us": elapsed.low_us,
        "elapsed_high_us": elapsed.high_us,
        "device_us": elapsed.device_us,
        "host_us": elapsed.host_us,
        "limit": elapsed.limit,
    }


def part_entry(calls: Sequence[Call], host_spread: float) -> dict[str, Any]:
    return {"calls": len(calls), **elapsed_entry(elapsed(calls, host_spread))}


def region_entries(
    calls: Sequence[Call], host_spread: float, roll_up: bool = False
) -> list[dict[str, Any]]:
    regions = region_tree(calls, roll_up) if any(call.region for call in calls) else []
    return [{"region": group.name, **part_entry(group.calls, host_spread)} for group in regions]


def hazard_entries(calls: list[Call]) -> list[dict[str, Any]]:
    return [
        {"call": index, "op": call.op, **asdict(hazard), "sources": list(hazard.sources)}
        for index, call in enumerate(calls)
        for hazard in call.all_hazards
    ]
