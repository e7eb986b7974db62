"""Files of measurements as suites of cases, each of which can be simulated on any product."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

from npusim.base.columns import numbers
from npusim.base.csvfile import read_table
from npusim.base.dtypes import FLOAT16
from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.calibration.collectives import Exchange, read_exchanges
from npusim.calibration.microbenchmarks import (
    ADD_ELEMENTS,
    add_setup,
    copy_setup,
    run_add,
    run_copy,
)
from npusim.device import Device
from npusim.frontends.profile import Row, estimate_rows, read_profile
from npusim.kernels.spec import find_kernel
from npusim.product import Product
from npusim.product.names import shipped_path
from npusim.trace.records import Basis, Call

Kind = Literal["table", "profile", "example", "collective"]
_LARGE_BYTES = 4 << 20
# The chip that each of the vendor's examples ran on, by how its table names it.
_EXAMPLE_CHIPS = {"A2": "910b1", "A2/A3": "910b1", "950": "950pr"}


class Case(NamedTuple):
    """The rows of a suite that ran one op on the same shapes, by their positions."""

    op: str
    group: str
    rows: tuple[int, ...]
    measured_us: tuple[float, ...]
    size_bytes: int


class LaunchTime(NamedTuple):
    """One kernel of a simulated row. `kernel` is empty unless its own constants apply."""

    kernel: str
    kernel_class: str
    unit: str
    block_dim: int
    # After the launch and the start-up.
    body_us: float
    loads_us: dict[str, float]
    pipes_us: dict[str, float]


class Outcome(NamedTuple):
    """One simulated row."""

    duration_us: float
    basis: Basis
    launches: tuple[LaunchTime, ...] = ()
    cube_flops: int = 0
    low_us: float = 0.0
    high_us: float = 0.0


@dataclass(frozen=True)
class Suite:
    """What one file measured on one chip. `chip` is a shipped product, or empty if unknown."""

    name: str
    kind: Kind
    chip: str
    rows: Sequence[Any]
    cases: Sequence[Case]

    def simulate(self, product: Product) -> list[Outcome]:
        if self.kind == "collective":
            return [_outcome(row.run(product)) for row in self.rows]
        if self.kind == "example":
            return [_outcome(_run_example(product, setup)) for setup in self.rows]
        return [
            _outcome(found.call) if found.call else Outcome(found.duration_us, "carried")
            for found in estimate_rows(self.rows, product)
        ]

    def means_us(self, outcomes: Sequence[Outcome]) -> list[float]:
        return [fmean(outcomes[row].duration_us for row in case.rows) for case in self.cases]


def _outcome(call: Call) -> Outcome:
    launches = []
    for run in call.kernels:
        is_library = call.basis == "modelled" and call.arguments is not None
        is_fitted = is_library and run.unit not in ("aicpu", "link")
        names = (run.name, find_kernel(run.name).kernel_class) if is_fitted else ("", "user")
        pipes_us = {pipe: share * run.duration_us for pipe, share in run.pipe_busy.items()}
        body_us = run.duration_us - run.launch_us - run.startup_us
        launches.append(
            LaunchTime(*names, run.unit, run.block_dim, body_us, run.loads_us, pipes_us)
        )
    flops = sum(kernel.cube_flops for kernel in call.kernels)
    return Outcome(call.duration_us, call.basis, tuple(launches), flops, *call.interval_us)


def pipe_times_us(suite: Suite, case: Case, outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The mean measured time of each pipe, for a case that ran on vector cores alone."""
    launches = outcomes[case.rows[0]].launches
    if suite.kind == "example" or not launches or not all(each.kernel for each in launches):
        return {}
    rows = [suite.rows[row] for row in case.rows]
    is_vector = rows[0].task == "AI_VECTOR_CORE" and all(e.unit == "vector" for e in launches)
    pipes = rows[0].pipes_us if is_vector else ()
    return {pipe: fmean(row.pipes_us.get(pipe, 0.0) for row in rows) for pipe in pipes}


def read_suites(path: PathLike) -> list[Suite]:
    """A benchmark table gives a suite for each chip; a profile gives one, of no named chip."""
    if examples := _example_suites(path):
        return examples
    if (exchanges := read_exchanges(path)) is not None:
        return _collective_suites(Path(path).name, exchanges)
    rows = read_profile(path)
    if not any(row.measured_us for row in rows):
        raise InputError(f"{path}: no row has a duration, so there is nothing to compare with")
    name = Path(path).name
    if rows[0].cache is None:
        return [Suite(name, "profile", "", rows, _cases(rows))]
    by_chip: dict[str, list[Row]] = {}
    for row in rows:
        chip = _chip(row.soc)
        if chip is not None and row.measured_us and row.kernels != "hand-written":
            by_chip.setdefault(chip, []).append(row)
    return [Suite(name, "table", chip, own, _cases(own)) for chip, own in by_chip.items()]


def _collective_suites(name: str, exchanges: Sequence[Exchange]) -> list[Suite]:
    suites = []
    for label in dict.fromkeys(each.chip for each in exchanges):
        rows = [each for each in exchanges if each.chip == label]
        sizes = ("from" if row.size_bytes >= _LARGE_BYTES else "under" for row in rows)
        cases = [
            Case(row.op, f"collectives {size} 4 MiB", (n,), (row.measured_us,), row.size_bytes)
            for n, (row, size) in enumerate(zip(rows, sizes, strict=True))
        ]
        if (chip := _chip(label)) is not None:
            suites.append(Suite(name, "collective", chip, rows, cases))
    return suites


def _chip(soc: str) -> str | None:
    """Empty for a row that names no chip, and None for a chip that is not modelled."""
    try:
        return soc and shipped_path(soc).stem
    except InputError:
        return None


def _cases(rows: Sequence[Row]) -> list[Case]:
    alike: dict[Hashable, list[int]] = {}
    for index, row in enumerate(rows):
        if row.measured_us and row.task != "AI_CPU" and not row.is_collective:
            # Each row of a benchmark table is a case of its own.
            key = index if row.cache else (row.type, row.inputs, row.outputs)
            alike.setdefault(key, []).append(index)
    cases = []
    for own in alike.values():
        first, times_us = rows[own[0]], tuple(rows[index].measured_us or 0 for index in own)
        cases.append(Case(first.type, first.group, tuple(own), times_us, first.size_bytes))
    return cases


def _example_suites(path: PathLike) -> list[Suite]:
    """The vendor's Add and data-copy examples, whose tables give a set-up in place of an op."""

    def is_header(keys: Collection[str]) -> bool:
        return "chip" in keys and "taskus" in keys

    try:
        table = read_table(path, is_header, "")
    except InputError:
        return []
    suites: dict[str, tuple[list[dict[str, Any]], list[Case]]] = {}
    rows = {line: dict(zip(table.keys, cells, strict=False)) for line, cells in table.rows}
    times_us = numbers(table.cells(list(rows), [row.get("taskus", "") for row in rows.values()]))
    for (line, row), measured_us in zip(rows.items(), times_us.tolist(), strict=True):
        try:
            chip, example = _EXAMPLE_CHIPS[row["chip"]], _example(row)
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{path}:{line}: not a set-up of the Add or copy example: {error}"
            ) from None
        if example and measured_us > 0:
            op, setup, size_bytes = example
            setups, cases = suites.setdefault(chip, ([], []))
            cases.append(Case(op, "", (len(setups),), (measured_us,), size_bytes))
            setups.append(setup)
    return [Suite(Path(path).name, "example", chip, *parts) for chip, parts in suites.items()]


def _example(row: dict[str, str]) -> tuple[str, dict[str, Any], int] | None:
    """The example's name, its set-up and the bytes that it moves."""
    if "tileelements" in row:
        return "Add example", add_setup(row), 3 * ADD_ELEMENTS * FLOAT16.size_bytes
    # Many cores on one address queue up, which the engine does not model. The set-ups that read
    # four times meet L2 transfer by transfer, which is too slow to search with.
    if "one matrix" in row["case"] or "4 times" in row["case"]:
        return None
    return "Copy example", copy_setup(row), int(row["totalbytes"])


def _run_example(product: Product, setup: dict[str, Any]) -> Call:
    run = run_add if "tile_elements" in setup else run_copy
    return run(Device(product, timing_only=True), **setup)


class Measured(NamedTuple):
    """A suite, with the product that stands for its chip."""

    suite: Suite
    product: Product
