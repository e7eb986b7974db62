"""What a fit makes of the cases that it has not seen, and the intervals that follow from that."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.calibration.constants import entry_keys
from npusim.calibration.surrogate import Surrogate

FOLDS = 10
_COVERAGE = 0.8
# A spread needs this many cases, and leans towards the typical one as if by that many more.
_LEAST_CASES, _PRIOR_CASES = 3, 2


class HeldOut(NamedTuple):
    """For each case: its time when it was left out, with its spread, and when its op was."""

    case_us: Array
    spreads: Array
    op_us: Array
    spread_keys: dict[str, Any]


def cross_validate(surrogate: Surrogate, times_us: Callable[[Array], Array]) -> HeldOut:
    """`times_us` gives every case's time from a fit to those that it is told to keep."""
    cases = surrogate.cases
    ops = cases["op"].factorize()[0]
    # Each op's cases go to the folds in turn, so every fold leaves it some to fit to.
    folds = (ops + cases.groupby("op").cumcount().to_numpy()) % FOLDS
    measured_us, counted = cases["duration"].to_numpy(), cases["duration_weight"].to_numpy() > 0
    case_us, op_us, spreads = np.zeros((3, len(cases)))
    for fold in np.unique(folds):
        case_us[folds == fold] = times_us(folds != fold)[folds == fold]
    is_benchmark = cases["kind"].to_numpy() == "table"
    left_out = np.unique(ops[is_benchmark] if is_benchmark.any() else ops)
    for op in left_out:
        op_us[ops == op] = times_us(ops != op)[ops == op]

    longest = surrogate.longest.set_index("case")
    kernels, classes = (
        longest[name].reindex(cases.index, fill_value="").to_numpy() for name in ("kernel", "class")
    )
    counted &= kernels != ""
    with np.errstate(divide="ignore"):
        case_errors, op_errors = abs(np.log([case_us, op_us] / measured_us))
    by_class = _spreads(classes, op_errors, counted & np.isin(ops, left_out))
    # The other classes' models were written with their rows in view, which flatters their errors.
    by_class = {kind: max(s, by_class.get("elementwise", 1.0)) for kind, s in by_class.items()}
    for fold in np.unique(folds):
        by_kernel = _spreads(kernels, case_errors, counted & (folds != fold))
        for case in np.flatnonzero(folds == fold):
            spreads[case] = by_kernel.get(kernels[case]) or by_class.get(classes[case]) or np.nan
    keys: dict[str, Any] = {}
    # A class's spread is for its unmeasured kernels, which only several measured ones can tell.
    pooled = {
        kind: s
        for kind, s in by_class.items()
        if len(set(kernels[classes == kind])) >= _LEAST_CASES
    }
    for section, found in (
        ("classes", pooled),
        ("kernels", _spreads(kernels, case_errors, counted)),
    ):
        for name, spread in found.items():
            keys |= entry_keys(section, name, {"spread": spread})
    return HeldOut(case_us, spreads, op_us, keys)


def _spreads(owners: Array, errors: Array, chosen: Array) -> dict[str, float]:
    """The factor that covers the chosen cases of each owner, from their errors in logarithms."""
    groups = {name: errors[chosen & (owners == name)] for name in np.unique(owners[chosen])}
    widths = {
        name: (len(own), float(np.quantile(own, _COVERAGE, method="weibull")))
        for name, own in groups.items()
        if len(own) >= _LEAST_CASES
    }
    typical = float(np.median([width for _, width in widths.values()] or [0]))
    return {
        name: math.exp((count * width + _PRIOR_CASES * typical) / (count + _PRIOR_CASES))
        for name, (count, width) in widths.items()
    }
