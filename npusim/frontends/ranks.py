"""What a process knows of the run that it is a rank of, and how it hands its trace to that run."""

import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, NamedTuple

from npusim.device import Device
from npusim.frontends import stand_in_reads
from npusim.frontends.cards import cards
from npusim.trace import Trace, load_trace

# Names a folder of `npusim exec`, which is made by the first process that needs it.
FOLDER_VARIABLE = "NPUSIM_RANKS_FOLDER"


@dataclass
class Role:
    # Started by `--ranks`, and not by the script or by torchrun.
    is_launched: bool = False
    # No other rank exists. Each is taken to do what this one does, with the same values.
    stands_for_all: bool = False
    # The process that will report, if it is this one: a fork starts afresh.
    reporting_process: int = 0


role = Role()


class Report(NamedTuple):
    """Of one card or one rank."""

    number: int
    trace: Trace
    stand_ins: list[dict[str, Any]]


def report_of(device: Device) -> Report:
    return Report(device.index, device.trace, stand_in_reads.entries(device))


def shared_file(name: str) -> Path:
    folder = Path(os.environ[FOLDER_VARIABLE])
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder / name


def end_marker(rank: int) -> Path:
    """`--ranks` makes this file when the rank's process ends."""
    return shared_file(f"{rank}.ended")


def report_at_exit(rank: int) -> None:
    if FOLDER_VARIABLE in os.environ and role.reporting_process != os.getpid():
        role.reporting_process = os.getpid()
        # Unlike `atexit`, this also runs in a process that multiprocessing forked.
        Finalize(None, _leave_report, (rank, cards()), exitpriority=0)


def _leave_report(rank: int, devices: list[Device]) -> None:
    report = report_of(max(devices, key=lambda device: len(device.trace.calls)))
    path = shared_file(f"{rank}-{time.time_ns()}.trace")
    path.with_suffix(".json").write_text(json.dumps([rank, report.stand_ins]))
    report.trace.save(path)


def left_reports(folder: Path) -> Iterator[Report]:
    for path in sorted(folder.glob("*.trace")):
        rank, stand_ins = json.loads(path.with_suffix(".json").read_text())
        yield Report(rank, load_trace(path), stand_ins)
