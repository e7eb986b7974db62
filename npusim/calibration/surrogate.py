"""A smooth stand-in for the simulator, around the constants that it was last run with.

A kernel's launch, fetch and prologue add to its time. The rest follows the loads on its units, as
a norm whose order makes it exact at the present constants. A fit then needs no more simulation, so
it can be repeated for every fold of a cross-validation.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.calibration.constants import Constant
from npusim.calibration.measurements import LaunchTime, Measured, Outcome, Suite, pipe_times_us
from npusim.product import Product, load_product

# The fields of a class or a kernel that are fitted, and the chip's constants that add to its time.
FIELDS = ("prologue_cycles", "code_bytes", "instruction_scale", "scalar_scale")
LAUNCH_KEYS = ("launch.base", "launch.per_core", "launch.first_core_share")
# Any other constant of the chip is tried at this multiple.
_STEP = 0.9
_ORDERS = np.geomspace(1, 8, 16)
# A benchmark row counts once. A whole profile counts as this many, shared out by time and rows.
_PROFILE_WEIGHT, _PROFILE_FLOOR, _COUNTER_WEIGHT = 80.0, 0.2, 30.0
_MOST_TABLE_WEIGHT = 500.0
_EXAMPLE_WEIGHTS = {"Add example": 15.0, "Copy example": 0.8}
Progress = Callable[[int, int], None]


class Surrogate:
    """`cases` has a row for each case of each suite, and `launches` for each of their kernels."""

    def __init__(self, measured: Sequence[Measured], outcomes: Sequence[list[Outcome]]) -> None:
        cases: list[dict[str, Any]] = []
        launches = []
        for (suite, product), found in zip(measured, outcomes, strict=True):
            for case, weights in zip(suite.cases, _weights(suite, found), strict=True):
                alike = zip(*(found[row].launches for row in case.rows), strict=False)
                launches += [_launch(product, each) | {"case": len(cases)} for each in alike]
                facts = {"op": case.op, "size_bytes": case.size_bytes, "kind": suite.kind}
                cases.append(facts | {"duration": fmean(case.measured_us)} | weights)
        self.cases, self.launches = pd.DataFrame(cases), pd.DataFrame(launches)
        if not len(launches) or not self.cases["duration_weight"].any():
            raise InputError("no measured row has a model, so there is nothing to fit")
        self._own = own = {name: column.to_numpy() for name, column in self.launches.items()}
        loads = np.stack([own["scaled"], own["scalar"], own["other"]]) / own["body"]
        misfits = abs((loads[..., None] ** _ORDERS).sum(0) ** (1 / _ORDERS) - 1)
        self._order = _ORDERS[misfits.argmin(1)]
        # Whatever the loads do not explain, such as latency, stays as it is.
        self._rest = np.maximum(1 - (loads[:2] ** self._order).sum(0), loads[2] ** self._order)
        self._loads = loads[:2]

    @cached_property
    def longest(self) -> pd.DataFrame:
        """Of each case's launches, the one that its error is put down to."""
        return self.launches.loc[self.launches.groupby("case")["body"].idxmax()]

    def times_us(self, logs: Array) -> Array:
        """The duration, vector time and scalar time of each launch.

        `logs` has the logarithms of its `FIELDS`, and then of factors on the `LAUNCH_KEYS` and on
        the rest of its time.
        """
        own, order = self._own, self._order
        prologue, code, instruction, scalar, base, per_core, first, rest = np.exp(logs)
        instruction = np.where(own["is_cube"], np.maximum(1, instruction), instruction)
        scalar = np.where(own["is_cube"], 1, scalar / own["scalar_scale"])
        scales = np.stack([instruction / own["instruction_scale"], scalar])
        norms = [((self._loads * s) ** order).sum(0) + self._rest for s in (scales, 1)]
        body_us = own["body"] * rest * (norms[0] / norms[1]) ** (1 / order)
        share = first * own["first"] * (1 - own["cores_share"]) + own["cores_share"]
        prologue_us, fetch_us = prologue * own["cycle"], code * share * own["fetch"]
        launch_us = base * own["base"] + per_core * own["per_core"]
        pipes_us = own["V"] * scales[0], own["S"] * scales[1] + prologue_us
        return np.stack([launch_us + fetch_us + prologue_us + body_us, *pipes_us])


def _launch(product: Product, alike: Sequence[LaunchTime]) -> dict[str, Any]:
    """The mean of one kernel over a case's rows, which differ only in what L2 held."""
    first, on_cores = alike[0], alike[0].unit not in ("aicpu", "link")
    constants = product.constants(first.kernel, first.kernel_class, first.unit)
    launch = product.launch
    blocks = product.blocks(first.unit) if on_cores else 1
    loads = {name: fmean(each.loads_us.get(name, 0) for each in alike) for name in first.loads_us}
    prologue_us, is_cube = constants.prologue_cycles / product.clock_mhz, first.unit == "cube"
    return constants._asdict() | {
        "kernel": first.kernel,
        "class": first.kernel_class,
        "is_cube": is_cube,
        "instruction_scale": max(constants.instruction_scale, float(is_cube)),
        "body": max(1e-3, fmean(each.body_us for each in alike))
        + product.aicpu.launch_us * (first.unit == "aicpu"),
        "scaled": loads.pop("cube" if is_cube else "vector", 0.0),
        "scalar": max(0.0, loads.pop("scalar", 0.0) - prologue_us),
        "other": max(loads.values(), default=0.0),
        "V": first.pipes_us.get("V", 0.0),
        "S": max(0.0, first.pipes_us.get("S", 0.0) - prologue_us),
        "cycle": on_cores / product.clock_mhz,
        "fetch": on_cores * product.fetch_us(1, 1),
        "first": launch.first_core_share,
        "cores_share": min(1.0, first.block_dim / blocks),
        "base": on_cores * launch.base_us,
        "per_core": on_cores * launch.per_core_us * min(first.block_dim, blocks),
    }


def _weights(suite: Suite, outcomes: Sequence[Outcome]) -> Iterator[dict[str, float]]:
    """For each case: how much its duration counts, and its vector and scalar counters."""
    pipes = [pipe_times_us(suite, case, outcomes) for case in suite.cases]
    rows = sum(len(case.rows) for case in suite.cases)
    total_us = sum(sum(case.measured_us) for case in suite.cases)
    pipe_totals_us = {
        pipe: sum(len(c.rows) * own.get(pipe, 0) for c, own in zip(suite.cases, pipes, strict=True))
        for pipe in "VS"
    }
    for case, own in zip(suite.cases, pipes, strict=True):
        count, weight = len(case.rows), min(1.0, _MOST_TABLE_WEIGHT / rows)
        if suite.kind == "example":
            weight = _EXAMPLE_WEIGHTS[case.op]
        elif suite.kind == "profile":
            share = (sum(case.measured_us) / total_us + count / rows) / 2
            weight = _PROFILE_FLOOR + _PROFILE_WEIGHT * share
        entry = {"duration_weight": weight * (outcomes[case.rows[0]].basis == "modelled")}
        for pipe in "VS":
            share = (
                (count * own[pipe] / pipe_totals_us[pipe] + count / rows) / 2 if pipe in own else 0
            )
            entry |= {pipe: own.get(pipe, 1.0), f"{pipe}_weight": _COUNTER_WEIGHT * share}
        yield entry


def _simulate(each: Measured) -> list[Outcome]:
    return each.suite.simulate(each.product)


def simulate(
    measured: Sequence[Measured], trials: Sequence[Mapping[str, Any]], on_progress: Progress
) -> list[Surrogate]:
    """Every suite under each set of overrides."""
    runs = [
        [m._replace(product=load_product(m.product, keys)) for m in measured] for keys in trials
    ]
    outcomes: list[list[Outcome]] = []
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        for found in pool.map(_simulate, [each for run in runs for each in run]):
            outcomes.append(found)
            on_progress(len(outcomes), len(runs) * len(measured))
    return [Surrogate(run, outcomes[n * len(run) :][: len(run)]) for n, run in enumerate(runs)]


def probe(
    measured: Sequence[Measured], constants: Sequence[Constant], on_progress: Progress
) -> tuple[Surrogate, Array]:
    """The present surrogate, and [launch, constant]: the slope of its time, in logarithms."""
    trials = [{c.key: c.written(c.value * _STEP)} for c in constants]
    present, *shifted = simulate(measured, [{}, *trials], on_progress)
    ratios = [each.launches["body"] / present.launches["body"] for each in shifted]
    return present, np.log(np.reshape(ratios, (-1, len(present.launches)))).T / np.log(_STEP)
