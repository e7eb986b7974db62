"""Fitting a chip's constants and each kernel's two, and cross-validating that fit."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.calibration.constants import (
    KernelFit,
    chip_constants,
    kernel_constants,
    kernel_keys,
)
from npusim.calibration.measurements import Measured
from npusim.calibration.surrogate import Surrogate, probe
from npusim.product import Product

FOLDS = 10
# Errors count by their square up to about this, and by their size beyond, so that one odd case
# cannot pull a fit far.
_KNEE = 0.05
# The slopes were measured nearby, so one round moves a chip's constant by at most this logarithm.
_MOST_SHIFT = 0.3
_SCALE_RANGE = 0.25, 16.0
_LONGEST_STARTUP_US = 40.0
# Weights that keep a constant where it is, or a kernel plain, unless measurements say otherwise.
_CHIP_PRIOR, _SCALE_PRIOR, _STARTUP_PRIOR = 1.0, 0.5, 0.001
# With less weight than this behind a kernel, a scale cannot be told from a start-up.
_LEAST_SCALE_WEIGHT = 2.5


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
    """Each op's cases go to the folds in turn, so every fold leaves it some to fit to."""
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
    """The chip's constants and each measured kernel's two, all at once."""
    names = [name for name in surrogate.fits if weights[surrogate.kernels == name].any()]
    owners = np.array([surrogate.kernels == name for name in names]).reshape(-1, len(weights))
    count, is_free = len(surrogate.constants), owners @ weights >= _LEAST_SCALE_WEIGHT
    # The examples are programs known to the byte, so none of their errors is an odd case.
    is_exact = np.array([suite.kind == "example" for suite, _ in surrogate.cases])

    def unpacked(x: Array) -> tuple[Array, dict[str, KernelFit]]:
        pairs = map(KernelFit, x[count::2].tolist(), np.exp(x[count + 1 :: 2] * is_free).tolist())
        plain = dict.fromkeys(surrogate.fits, KernelFit())
        return x[:count], plain | dict(zip(names, pairs, strict=True))

    def residuals(x: Array) -> Array:
        errors = np.log(surrogate.predict(*unpacked(x))[0] / surrogate.measured_us)
        softened = errors / np.where(is_exact, _KNEE, (np.hypot(errors, _KNEE) + _KNEE) / 2) ** 0.5
        return np.concatenate([softened * weights**0.5, x * priors**0.5])

    priors = np.array([_CHIP_PRIOR] * count + [_STARTUP_PRIOR, _SCALE_PRIOR] * len(names))
    highest = [min(_MOST_SHIFT, -np.log(c.value) if c.is_share else 1) for c in surrogate.constants]
    low = [-_MOST_SHIFT] * count + [0, np.log(_SCALE_RANGE[0])] * len(names)
    high = highest + [_LONGEST_STARTUP_US, np.log(_SCALE_RANGE[1])] * len(names)
    depends = np.hstack([np.ones((len(weights), count)), owners.T.repeat(2, 1)])
    sparsity = np.vstack([depends, np.eye(len(priors))])
    # Below some scale a kernel is bound by memory and has no slope, so the search starts above.
    above = ([1.0, np.log(2 * surrogate.fits[name].instruction_scale)] for name in names)
    start = np.clip([0.0] * count + [x for pair in above for x in pair], low, high)
    return unpacked(
        least_squares(residuals, start, bounds=(low, high), jac_sparsity=sparsity, x_scale="jac").x
    )
