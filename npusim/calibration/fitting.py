"""Fitting a chip's constants and each kernel's two, and cross-validating that fit."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.calibration.constants import (
    KernelFit,
    chip_constants,
    kernel_constants,
    kernel_keys,
)
from npusim.calibration.measurements import Measured
from npusim.calibration.surrogate import SCALE_STEPS, Surrogate, probe
from npusim.product import Product

FOLDS = 10
# Errors count by their square up to about this, and by their size beyond, so that one odd case
# cannot pull a fit far.
_KNEE = 0.05
# The slopes were measured nearby, so one round moves a chip's constant by at most this logarithm.
_MOST_SHIFT = 0.3
_SCALE_RANGE = 0.25, 16.0
_STARTUP_RANGE_US = 0.1, 40.0
# Weights that keep a constant where it is, or a kernel plain, unless measurements say otherwise.
_CHIP_PRIOR, _SCALE_PRIOR, _STARTUP_PRIOR = 1.0, 0.25, 0.01
# With less weight than this behind a kernel, a scale cannot be told from a start-up.
_LEAST_SCALE_WEIGHT = 2.5
_SWEEPS = 8


class Calibration(NamedTuple):
    """The fitted keys as a product file writes them, and each case's time when it was held out.

    The measurements bear only on `measured_keys`. The other keys keep the product's values.
    """

    keys: dict[str, Any]
    measured_keys: set[str]
    held_out_us: Array


def calibrate(
    product: Product,
    measured: Sequence[Measured],
    rounds: int = 2,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Calibration:
    """Fit the constants of `product` that are marked as fitted, for all the suites' products."""
    constants, fits = chip_constants(product), kernel_constants(product)
    measured_keys: set[str] = set()
    for _ in range(rounds):
        surrogate = probe(measured, constants, fits, on_progress)
        if not surrogate.weights.any():
            raise InputError("no measured row has a model, so there is nothing to fit")
        shifts, found = _fit(surrogate, surrogate.weights)
        constants = [
            c._replace(value=c.value * float(np.exp(s)))
            for c, s in zip(constants, shifts, strict=True)
        ]
        fits = fits | found
        counted_slopes = surrogate.slopes[surrogate.weights > 0]
        measured_keys.update(c.key for n, c in enumerate(constants) if counted_slopes[:, n].any())
        measured_keys.update(kernel_keys(found))
    keys = {c.key: c.written(c.value) for c in constants} | kernel_keys(fits)
    return Calibration(keys, measured_keys, _held_out_us(surrogate))


def _held_out_us(surrogate: Surrogate) -> Array:
    """Each op's cases are dealt to the folds in turn, so every fold leaves it some to fit to."""
    next_folds: dict[str, int] = {}
    folds = np.zeros(len(surrogate.cases), int)
    for index, (_, case) in enumerate(surrogate.cases):
        # Each op starts one fold later than the op before it.
        folds[index] = next_folds.setdefault(case.op, len(next_folds))
        next_folds[case.op] += 1
    times_us = np.zeros(len(folds))
    for fold in range(FOLDS):
        held = folds % FOLDS == fold
        predicted_us, _ = surrogate.predict(*_fit(surrogate, surrogate.weights * ~held))
        times_us[held] = predicted_us[held]
    return times_us


def _fit(surrogate: Surrogate, weights: Array) -> tuple[Array, dict[str, KernelFit]]:
    """The kernels' constants and the chip's, each in turn with the others fixed."""
    shifts = np.zeros(len(surrogate.constants))
    highest = [
        min(_MOST_SHIFT, -np.log(c.value)) if c.is_share else _MOST_SHIFT
        for c in surrogate.constants
    ]
    # The examples are programs known to the byte, so none of their errors is an odd case.
    is_exact = np.array([suite.kind == "example" for suite, _ in surrogate.cases])
    for _ in range(_SWEEPS):
        factors = np.exp(surrogate.slopes @ shifts)
        fits = {name: _fit_kernel(surrogate, name, weights, factors) for name in surrogate.fits}
        times_us, core_us = surrogate.predict(shifts, fits)
        errors = np.log(times_us / surrogate.measured_us)
        slopes = surrogate.slopes * (core_us / times_us)[:, None]
        pulls = weights / np.where(is_exact, _KNEE, np.hypot(errors, _KNEE))
        for _ in range(_SWEEPS):
            for index, slope in enumerate(slopes.T):
                gradient = pulls * slope @ errors + _CHIP_PRIOR * shifts[index]
                step = -gradient / (pulls @ slope**2 + _CHIP_PRIOR)
                moved = np.clip(shifts[index] + step, -_MOST_SHIFT, highest[index]) - shifts[index]
                shifts[index] += moved
                errors += slope * moved
    return shifts, fits


def _fit_kernel(surrogate: Surrogate, name: str, weights: Array, factors: Array) -> KernelFit:
    own = (surrogate.kernels == name) & (weights > 0)
    if not own.any():
        return KernelFit()
    present = surrogate.fits[name].instruction_scale
    reach = np.clip(present * SCALE_STEPS[[0, -1]], *_SCALE_RANGE)
    scales = np.append(np.geomspace(reach[0], reach[1], 48), np.clip(1.0, *reach))
    if weights[own].sum() < _LEAST_SCALE_WEIGHT:
        scales = scales[-1:]
    # The axes are case, scale and start-up.
    measured_us = surrogate.measured_us[own, None, None]
    shares = surrogate.startup_shares[own, None, None]
    # No start-up is longer than the kernel's shortest run.
    longest_us = np.clip((measured_us / shares).min(), *_STARTUP_RANGE_US)
    startups_us = np.append(0.0, np.geomspace(_STARTUP_RANGE_US[0], longest_us, 64))
    core_us = surrogate.at_scales(own, scales / present) * factors[own, None]
    errors = np.log((core_us[:, :, None] + startups_us * shares) / measured_us)
    loss = np.tensordot(weights[own], np.hypot(errors, _KNEE), 1)
    loss += _SCALE_PRIOR * abs(np.log(scales))[:, None] + _STARTUP_PRIOR * startups_us
    scale, startup = np.unravel_index(loss.argmin(), loss.shape)
    return KernelFit(float(startups_us[startup]), float(scales[scale]))
