"""How each case's time moves with each constant, measured by simulating small changes.

A fit then needs no more simulation, so it can be repeated for every fold of a cross-validation.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from npusim.base.dtypes import Array
from npusim.calibration.constants import Constant, KernelFit, kernel_keys
from npusim.calibration.measurements import Case, Measured, Outcome, Suite
from npusim.product import load_product

# A chip's constant is tried at this multiple, and the kernels' instruction counts at these.
_STEP = 0.9
SCALE_STEPS = np.array([0.5, 0.8, 1.0, 1.4, 2.2, 4.0])
_PRESENT = list(SCALE_STEPS).index(1)
# A benchmark row counts once. A whole profile counts as this many, shared out by time and rows.
_PROFILE_WEIGHT = 80.0
_PROFILE_FLOOR = 0.2
_EXAMPLE_WEIGHTS = {"Add example": 15.0, "Copy example": 0.8}


@dataclass(frozen=True)
class Surrogate:
    """Arrays with an entry for each case of each suite, in order."""

    constants: Sequence[Constant]
    fits: Mapping[str, KernelFit]
    cases: Sequence[tuple[Suite, Case]]
    measured_us: Array
    weights: Array
    # The library kernel whose constants act on the case, or "".
    kernels: Array
    startup_shares: Array
    # The time without the kernel's start-up, at each of `SCALE_STEPS`.
    scaled_us: Array
    # The change in the logarithm of that time, for one in the logarithm of each constant.
    slopes: Array

    def at_scales(self, cases: Array, multiples: Array) -> Array:
        """[case, multiple] of the kernel's present instruction count."""
        return np.array([np.interp(multiples, SCALE_STEPS, row) for row in self.scaled_us[cases]])

    def predict(self, shifts: Array, fits: Mapping[str, KernelFit]) -> tuple[Array, Array]:
        """Each case's time, and the part of it that is not start-up."""
        core_us = self.scaled_us[:, _PRESENT].copy()
        startup_us = np.zeros(len(self.cases))
        for name, fit in fits.items():
            own = self.kernels == name
            multiple = fit.instruction_scale / self.fits[name].instruction_scale
            core_us[own] = self.at_scales(own, np.array([multiple]))[:, 0]
            startup_us[own] = fit.startup_us
        core_us *= np.exp(self.slopes @ shifts)
        return core_us + startup_us * self.startup_shares, core_us


def _simulate(job: tuple[Measured, Mapping[str, Any]]) -> list[Outcome]:
    (suite, product), keys = job
    return suite.simulate(load_product(product, keys))


def probe(
    measured: Sequence[Measured],
    constants: Sequence[Constant],
    fits: Mapping[str, KernelFit],
    on_progress: Callable[[int, int], None],
) -> Surrogate:
    """Simulate every suite around these values of the constants, which replace each product's."""
    present = {c.key: c.written(c.value) for c in constants} | kernel_keys(fits)
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        first = list(pool.map(_simulate, [(each, present) for each in measured]))
        cases = [(m.suite, case) for m in measured for case in m.suite.cases]
        leads = [
            found[case.rows[0]]
            for m, found in zip(measured, first, strict=True)
            for case in m.suite.cases
        ]
        weights = [_weight(*case, lead) for case, lead in zip(cases, leads, strict=True)]
        kernels = _fitted_kernels(cases, leads, weights)
        fits = {name: fits.get(name, KernelFit()) for name in kernels if name}
        trials = _trials(constants, fits)
        jobs = [(each, present | trial) for trial in trials for each in measured]
        results = [*first]
        for outcomes in pool.map(_simulate, jobs):
            results.append(outcomes)
            on_progress(len(results) - len(first), len(jobs))
    suites = [each.suite for each in measured] * (len(trials) + 1)
    times_us = np.concatenate([s.means_us(found) for s, found in zip(suites, results, strict=True)])
    shares = np.array([lead.startup_share for lead in leads])
    startups_us = np.array([fits[name].startup_us if name else 0.0 for name in kernels])
    core_us = np.maximum(1e-3, times_us.reshape(-1, len(cases)) - startups_us * shares)
    present_us, scaled_us, shifted_us = np.split(core_us, [1, len(SCALE_STEPS)])
    return Surrogate(
        constants=constants,
        fits=fits,
        cases=cases,
        measured_us=np.array([fmean(case.measured_us) for _, case in cases]),
        weights=np.array(weights),
        kernels=np.array(kernels),
        startup_shares=shares,
        scaled_us=np.insert(scaled_us, _PRESENT, present_us, axis=0).T,
        slopes=np.log(shifted_us / present_us).T / np.log(_STEP),
    )


def _fitted_kernels(
    cases: Sequence[tuple[Suite, Case]], leads: Sequence[Outcome], weights: Sequence[float]
) -> list[str]:
    """Each case's library kernel, if any case with a weight runs it."""
    kernels = [
        lead.kernel if lead.basis == "modelled" and suite.kind != "example" else ""
        for lead, (suite, _) in zip(leads, cases, strict=True)
    ]
    counted = {name for name, weight in zip(kernels, weights, strict=True) if weight}
    return [name if name in counted else "" for name in kernels]


def _trials(constants: Sequence[Constant], fits: Mapping[str, KernelFit]) -> list[dict[str, Any]]:
    """Overrides: all the kernels at each other scale, and then each constant moved alone."""
    trials = []
    for step in np.delete(SCALE_STEPS, _PRESENT):
        scaled = {n: KernelFit(f.startup_us, f.instruction_scale * step) for n, f in fits.items()}
        trials.append(kernel_keys(scaled))
    return trials + [{c.key: c.written(c.value * _STEP)} for c in constants]


def _weight(suite: Suite, case: Case, lead: Outcome) -> float:
    if lead.basis != "modelled":
        return 0.0
    if suite.kind == "example":
        return _EXAMPLE_WEIGHTS[case.op]
    if suite.kind == "profile":
        time_share = sum(case.measured_us) / sum(sum(each.measured_us) for each in suite.cases)
        row_share = len(case.rows) / sum(len(each.rows) for each in suite.cases)
        return _PROFILE_FLOOR + _PROFILE_WEIGHT * (time_share + row_share) / 2
    # A time that sums other kernels than the op's own says nothing of that one.
    return float(suite.rows[case.rows[0]].kernels in ("", f"{case.op}*1") or bool(case.group))
