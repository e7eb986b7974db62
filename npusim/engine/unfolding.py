"""From a launch in which one block stood for its group, back to every block."""

from dataclasses import replace

import numpy as np

from npusim.base.dtypes import Array
from npusim.engine.launch import PROLOGUE, Launch
from npusim.engine.tape import Order, turns_of
from npusim.trace.records import KernelRun


def unfolded(launch: Launch, run: KernelRun) -> KernelRun:
    """The run with a row for every instruction of every block. No iteration may be skipped."""
    rows, firsts = run.instructions, []
    tracks: list[tuple[str, str]] = []
    for block, pipe in zip(launch.track_blocks, launch.track_pipes, strict=True):
        firsts.append(len(tracks))
        tracks += [launch.track_name(member, pipe) for member in launch.blocks[block].members]
    counts = rows["weight"].astype(int)
    starts = np.cumsum(counts) - counts
    rows = rows.repeat(counts)
    member = np.arange(len(rows)) - starts.repeat(counts)
    rows["track"] = np.array(firsts, int)[rows["track"]] + member
    rows["after"] = np.where(rows["after"] < 0, -1, starts[rows["after"]] + member)
    rows["weight"] = 1
    return replace(run, instructions=rows, tracks=tuple(tracks), sampled=False)


def order_of(launch: Launch, rows: Array, blocks_are_apart: bool) -> Order:
    """Blocks that are apart go one after another, each in the order of the one that it is like."""
    tracks = rows["track"][rows["label"] != launch.labels.get(PROLOGUE, -1)]
    if blocks_are_apart:
        starts_us = np.array([launch.blocks[block].start_us for block in launch.track_blocks])
        tracks = tracks[np.lexsort((np.array(launch.track_blocks)[tracks], starts_us[tracks]))]
    places = [
        (block, launch.blocks[block].physical_core, pipe)
        for block, pipe in zip(launch.track_blocks, launch.track_pipes, strict=True)
    ]
    # No library kernel reads what an earlier block left, and one core's buffers stay in the cache.
    is_anywhere = blocks_are_apart and launch.keyed
    return [
        (member, 0 if is_anywhere else core + member - block, pipes)
        for block, core, pipes in turns_of(places[track] for track in tracks.tolist())
        for member in launch.blocks[block].members
    ]
