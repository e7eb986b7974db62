"""Fitting the constants of a chip, its classes and its kernels, and cross-validating that fit."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import least_squares

from npusim.base.dtypes import Array
from npusim.calibration.collectives import fit_exchanges
from npusim.calibration.constants import chip_constants, entry_keys
from npusim.calibration.cross_validation import HeldOut, cross_validate
from npusim.calibration.measurements import Measured
from npusim.calibration.surrogate import FIELDS, LAUNCH_KEYS, Progress, Surrogate, probe, simulate
from npusim.kernels.spec import find_kernel
from npusim.product import Product, load_product

# Errors count by their square up to about this, and by their size beyond, so that one odd case
# cannot pull a fit far. So do the distances of constants from where their priors hold them.
_KNEE, _PRIOR_KNEE = 0.05, 0.3
# In units of a benchmark row. A kernel is held to its class, and the others to their present value.
_CHIP_PRIOR, _CLASS_PRIOR, _KERNEL_PRIOR = 4.0, 0.1, 0.15
_MOST_POOLED_WEIGHT = 0.5
# A class is fitted to this many kernels or more. A kernel's start-up is its own only with this
# many cases, whose sizes are this far apart.
_LEAST_KERNELS, _LEAST_CASES, _LEAST_RANGE = 3, 3, 4.0
# Where a product says nothing.
_USUAL = {
    "prologue_cycles": 500.0,
    "code_bytes": 1024.0,
    "instruction_scale": 1.0,
    "scalar_scale": 1.0,
}
_TARGETS = ("duration", "V", "S")
_NUDGE = 1e-6
# A section of the product file ("chip" for the rest), a name in it, and a field.
Parameter = tuple[str, str, str]


class Calibration(NamedTuple):
    """The fitted keys as a product file writes them, and the cross-validation of that fit."""

    keys: dict[str, Any]
    held_out: HeldOut


def calibrate(
    product: Product,
    measured: Sequence[Measured],
    rounds: int = 2,
    on_progress: Progress = lambda done, total: None,
) -> Calibration:
    """Fit the constants of `product` that are marked as fitted, for all the suites' products.

    Only the constants that the measurements bear on are given.
    """
    is_exchange = np.array([m.suite.kind == "collective" for m in measured for _ in m.suite.cases])
    keys: dict[str, Any] = {}
    times = np.zeros((3, len(is_exchange)))
    if kernels := [each for each in measured if each.suite.kind != "collective"]:
        keys, held_out = _fit_kernels(product, kernels, rounds, on_progress)
        times[:, ~is_exchange] = held_out[:3]
    if rows := [r for each in measured if each.suite.kind == "collective" for r in each.suite.rows]:
        fitted = fit_exchanges(product, rows)
        spreads = np.full(len(rows), fitted.keys["collectives.spread"])
        times[:, is_exchange] = fitted.case_us, spreads, fitted.ranks_us
        keys |= fitted.keys
    return Calibration(keys, HeldOut(times[0], times[1], times[2], {}))


def _fit_kernels(
    product: Product, measured: Sequence[Measured], rounds: int, on_progress: Progress
) -> Calibration:
    keys: dict[str, Any] = {}
    probed = [c for c in chip_constants(product) if c.key not in LAUNCH_KEYS]
    surrogate, slopes = probe(measured, probed, on_progress)
    for number in range(rounds):
        if number:
            (surrogate,) = simulate(measured, [keys], on_progress)
        fit = Fit(product, keys, surrogate, [c.key for c in probed], slopes)
        values = fit.solve(np.ones(len(surrogate.cases), bool))
        keys |= fit.keys(values)
    held_out = cross_validate(surrogate, lambda kept: fit.times_us(fit.solve(kept, values))[0])
    return Calibration(keys | held_out.spread_keys, held_out)


class Fit:
    """In logarithms, a launch's constant is its class's plus its kernel's distance from that."""

    def __init__(
        self,
        product: Product,
        keys: dict[str, Any],
        surrogate: Surrogate,
        probed: list[str],
        slopes: Array,
    ) -> None:
        """`keys` are the result of the round before, with which `surrogate` was simulated."""
        self._product, self._surrogate = load_product(product, keys), surrogate
        cases, launches = surrogate.cases, surrogate.launches
        self._chip = {c.key: c for c in chip_constants(product, keys)}
        self._measured_us = cases[list(_TARGETS)].to_numpy().T
        self._weights = cases[[f"{name}_weight" for name in _TARGETS]].to_numpy().T
        # The examples are programs known to the byte, so none of their errors is an odd case.
        self._knees = np.where(cases["kind"] == "example", np.inf, _KNEE)
        count = len(launches)
        self._sums = sparse.csr_array(
            (np.ones(count), (launches["case"], range(count))), (len(cases), count)
        )
        is_cube = launches.groupby("kernel")["is_cube"].all()
        self._on_cube = set(is_cube.index[is_cube])
        self._free = self._supported(np.ones(len(cases), bool))
        self._weights = self._pooled(self._weights.copy())
        # [input of the surrogate, launch]: its value with every parameter at zero, and the
        # parameters that add to it.
        self._start = np.zeros((len(FIELDS) + len(LAUNCH_KEYS) + 1, count))
        columns: defaultdict[Parameter, Array] = defaultdict(lambda: np.zeros_like(self._start))
        for kernel, kind in set(zip(launches["kernel"], launches["class"], strict=True)):
            rows = np.flatnonzero(launches["kernel"] == kernel)
            for at, name in enumerate(FIELDS):
                self._start[at, rows], parameters = self._terms(kernel, kind, name)
                for parameter in self._free.intersection(parameters):
                    columns[parameter][at, rows] = 1
        for at, key in enumerate(LAUNCH_KEYS, len(FIELDS)):
            if key in self._chip:
                columns["chip", key, ""][at] = 1
        for key, slope in zip(probed, slopes.T, strict=True):
            if slope @ (self._sums.T @ self._weights[0] * slope):
                columns["chip", key, ""][-1] = slope
        self._parameters = sorted(columns)
        self._design = sparse.vstack(
            [sparse.csr_array(columns[p].reshape(1, -1)) for p in self._parameters]
        ).T.tocsr()

    def _pooled(self, weights: Array) -> Array:
        """A kernel with no start-up of its own must not outvote the rest of its class."""
        longest = self._surrogate.longest
        for kernel, own in longest[longest["kernel"] != ""].groupby("kernel"):
            is_pooled = ("classes", own["class"].iloc[0], "code_bytes") in self._free
            if is_pooled and ("kernels", kernel, "code_bytes") not in self._free:
                cases = own["case"].to_numpy()
                weights[0, cases] /= max(1.0, weights[0, cases].sum() / _MOST_POOLED_WEIGHT)
        return weights

    def _class_value(self, kind: str, name: str) -> float:
        return getattr(self._product.constants("", kind), name) or _USUAL[name]

    def _is_apart(self, parameter: Parameter) -> bool:
        """Whether it is a scale of a cube kernel, which takes none from its class."""
        return parameter[1] in self._on_cube and parameter[2] in FIELDS[2:]

    def _terms(self, kernel: str, kind: str, name: str) -> tuple[float, list[Parameter]]:
        present = getattr(self._product.constants(kernel, kind), name)
        if not kernel:
            is_shared = name in FIELDS[:2]
            kind, present = (
                "elementwise",
                self._class_value("elementwise", name) if is_shared else 1,
            )
            return math.log(present), [("classes", kind, name)] * is_shared
        own: Parameter = "kernels", kernel, name
        if self._is_apart(own):
            given = getattr(self._product.constants(kernel, kind, "cube"), name)
            return (0.0, [own]) if own in self._free else (math.log(given), [])
        if own not in self._free and present != getattr(self._product.constants("", kind), name):
            return math.log(max(present, _NUDGE)), []
        return math.log(self._class_value(kind, name)), [("classes", kind, name), own]

    def _supported(self, kept: Array) -> set[Parameter]:
        """The constants of classes and kernels that these cases can tell."""
        cases = self._surrogate.cases[kept & (self._weights[0] > 0)]
        launches = self._surrogate.launches.merge(
            cases, left_on="case", right_index=True, suffixes=("", "_measured")
        )
        free: set[Parameter] = set()
        for kind, members in launches[launches["kernel"] != ""].groupby("class"):
            if members["kernel"].nunique() >= _LEAST_KERNELS:
                free.update(("classes", str(kind), name) for name in FIELDS)
            for kernel, own in members.groupby("kernel"):
                sizes = own["size_bytes"]
                is_ranged = (
                    own["case"].nunique() >= _LEAST_CASES
                    and sizes.max() >= _LEAST_RANGE * sizes.min()
                )
                # A counter tells a scale at one size, if the kernel outlasts its start-up there.
                is_counted = (
                    (own["S_weight"] > 0)
                    & (own["duration"] > 10 * own["base"] + 10 * own["per_core"])
                ).any()
                names: Sequence[str] = FIELDS if is_ranged else FIELDS[2:] if is_counted else ()
                names = FIELDS[: 3 if is_ranged else 0] if kernel in self._on_cube else names
                free.update(("kernels", str(kernel), name) for name in names)
        return free

    def _logs(self, values: Array) -> Array:
        logs: Array = self._start + (self._design @ values).reshape(self._start.shape)
        return logs

    def times_us(self, values: Array) -> Array:
        """[target, case]"""
        times_us: Array = self._surrogate.times_us(self._logs(values)) @ self._sums.T
        return times_us.clip(_NUDGE)

    def solve(self, kept: Array, start: Array | None = None) -> Array:
        """The parameters that fit the `kept` cases. Those that they cannot tell stay at zero."""
        supported = self._supported(kept)
        free = np.array([p[0] == "chip" or p in supported for p in self._parameters])
        priors = {"chip": _CHIP_PRIOR, "classes": _CLASS_PRIOR, "kernels": _KERNEL_PRIOR}
        prior_weights = np.array([priors[p[0]] for p in self._parameters])[free]
        counted = np.flatnonzero(self._weights * kept)
        weights = np.sqrt(np.append(self._weights.ravel()[counted], prior_weights))
        knees = np.append(np.tile(self._knees, len(_TARGETS))[counted], [_PRIOR_KNEE] * free.sum())
        design, values = self._design[:, np.flatnonzero(free)], np.zeros(len(free))

        def errors(x: Array) -> Array:
            values[free] = x
            return np.append(np.log(self.times_us(values) / self._measured_us).ravel()[counted], x)

        def residuals(x: Array) -> Any:
            return weights * _softened(errors(x), knees)

        def jacobian(x: Array) -> Any:
            now, logs = errors(x), self._logs(values)
            times = self._surrogate.times_us
            nudged = [
                times(logs + _NUDGE * unit[:, None]) - times(logs) for unit in np.eye(len(logs))
            ]
            blocks = [
                [self._sums * (each[t] / _NUDGE) for each in nudged] for t in range(len(_TARGETS))
            ]
            by_launch = sparse.diags_array(1 / self.times_us(values).ravel()) @ sparse.block_array(
                blocks
            )
            slopes = sparse.vstack([by_launch.tocsr()[counted] @ design, sparse.eye_array(len(x))])
            softening = (_softened(now + _NUDGE, knees) - _softened(now, knees)) / _NUDGE
            return sparse.diags_array(weights * softening) @ slopes

        # A share cannot pass one.
        shares = {key: -math.log(c.value) for key, c in self._chip.items() if c.is_share}
        highest = np.array([shares.get(p[1], np.inf) for p in self._parameters])[free] + _NUDGE
        # Below one, a cube kernel's scale has no effect, and so no slope to follow.
        guess = np.array([0.1 if self._is_apart(p) else -0.1 for p in self._parameters])
        first = (guess if start is None else start)[free]
        values[free] = least_squares(residuals, first, jacobian, (-np.inf, highest), ftol=1e-4).x
        return values

    def keys(self, values: Array) -> dict[str, Any]:
        """The parameters as the keys of a product file."""
        found = dict(zip(self._parameters, values.tolist(), strict=True))
        keys: dict[str, Any] = {}
        for (section, owner, name), value in found.items():
            if section == "chip":
                keys[owner] = self._chip[owner].written(self._chip[owner].value * math.exp(value))
                continue
            if self._is_apart((section, owner, name)):
                # No kernel beats the cube's peak, so one that would is left without a scale.
                if value > _KNEE / 10 or f"kernels.{owner}.{name}" in self._product.written:
                    keys |= entry_keys(section, owner, {name: max(1.0, math.exp(value))})
                continue
            kind = owner if section == "classes" else find_kernel(owner).kernel_class
            value += found.get(("classes", kind, name), 0.0) * (section == "kernels")
            keys |= entry_keys(
                section, owner, {name: self._class_value(kind, name) * math.exp(value)}
            )
            if name == "code_bytes" and f"kernels.{owner}.startup" in self._product.written:
                keys[f"kernels.{owner}.startup"] = None
        return keys


def _softened(errors: Array, knees: Array) -> Array:
    """What, squared, gives the loss."""
    softened: Array = errors / np.sqrt(
        np.where(np.isinf(knees), _KNEE, knees) * (np.hypot(errors / knees, 1) + 1) / 2
    )
    return softened
