"""The simulator's errors on measured cases, beside those of two simple models."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.calibration.measurements import Case, Measured, Outcome
from npusim.product import Product

# The line has no time for an op with too few cases, so it gives no total.
_TOTALLED = ("npusim", "cross_validated", "roofline")
MODELS = (*_TOTALLED, "line")


class Point(NamedTuple):
    """One measured row, and each model's time for it in microseconds."""

    file: str
    product: str
    op: str
    group: str
    basis: str
    is_profile: bool
    measured_us: float
    estimates_us: dict[str, float]


def compare(measured: Sequence[Measured], held_out_us: Array | None = None) -> list[Point]:
    """`held_out_us` has each case's time from a fit that left it out."""
    points: list[Point] = []
    first = 0
    for each in measured:
        last = first + len(each.suite.cases)
        points += _points(each, None if held_out_us is None else held_out_us[first:last])
        first = last
    return points


def _points(measured: Measured, held_out_us: Array | None) -> Iterator[Point]:
    suite, product = measured
    outcomes = suite.simulate(product)
    means_us = suite.means_us(outcomes)
    for index, case in enumerate(suite.cases):
        lead = outcomes[case.rows[0]]
        if lead.basis == "carried":
            continue
        others = [each for each in suite.cases if each.op == case.op and each is not case]
        simple_us = {"roofline": _roofline_us(case, lead, product)} | _line_us(case, others)
        about = suite.name, product.name, case.op, case.group, lead.basis, suite.kind == "profile"
        for row, measured_us in zip(case.rows, case.measured_us, strict=True):
            time_us = outcomes[row].duration_us
            times_us = {"npusim": time_us} | simple_us
            if held_out_us is not None and means_us[index]:
                times_us["cross_validated"] = time_us * float(held_out_us[index]) / means_us[index]
            yield Point(*about, measured_us, times_us)


def _roofline_us(case: Case, outcome: Outcome, product: Product) -> float:
    """The bytes at the quoted bandwidth, or the flops at the cube's float16 peak."""
    memory_us = case.size_bytes / product.hbm.bandwidth_bytes_per_s * 1e6
    return max(memory_us, outcome.cube_flops / product.peak_flops_per_s() * 1e6)


def _line_us(case: Case, others: Sequence[Case]) -> dict[str, float]:
    """`t0 + bytes / bandwidth`, fitted by relative error to the op's other cases."""
    if len({each.size_bytes for each in others}) < 2:
        return {}
    terms = np.array([[1, each.size_bytes / 1e6] for each in others])
    times_us = np.array([fmean(each.measured_us) for each in others])
    start_us, slope = np.linalg.lstsq(terms / times_us[:, None], np.ones(len(others)))[0]
    return {"line": float(start_us + slope * case.size_bytes / 1e6)}


def errors_percent(points: Iterable[Point]) -> dict[str, Any]:
    """The median and the 90th percentile of each model's absolute error."""
    points = list(points)
    entry: dict[str, Any] = {"rows": len(points)}
    for model in MODELS:
        errors = [
            abs(p.estimates_us[model] / p.measured_us - 1) * 100
            for p in points
            if model in p.estimates_us
        ]
        if errors:
            entry[model] = {
                "median": float(np.median(errors)),
                "p90": float(np.quantile(errors, 0.9)),
            }
    return entry


def _totals(points: Sequence[Point]) -> dict[str, Any]:
    measured_us = sum(point.measured_us for point in points)
    modelled_us = sum(point.measured_us for point in points if point.basis == "modelled")
    entry: dict[str, Any] = {
        "measured_us": measured_us,
        "modelled_percent": 100 * modelled_us / measured_us,
    }
    for model in _TOTALLED:
        if gaps_us := [
            p.estimates_us[model] - p.measured_us for p in points if model in p.estimates_us
        ]:
            entry[model] = {
                "total": 100 * sum(gaps_us) / measured_us,
                "summed_absolute": 100 * sum(map(abs, gaps_us)) / measured_us,
            }
    return entry


def summarise(points: Sequence[Point]) -> dict[str, Any]:
    """The document that `validate --json` prints. Errors are in percent."""

    def grouped(chosen: Iterable[Point], *fields: str) -> list[tuple[dict[str, Any], list[Point]]]:
        groups: dict[tuple[Any, ...], list[Point]] = {}
        for point in chosen:
            groups.setdefault(tuple(getattr(point, field) for field in fields), []).append(point)
        return [(dict(zip(fields, key, strict=True)), own) for key, own in sorted(groups.items())]

    in_groups, in_profiles = (p for p in points if p.group), (p for p in points if p.is_profile)
    return {
        "groups": [
            key | errors_percent(own) for key, own in grouped(in_groups, "product", "group")
        ],
        "profiles": [key | _totals(own) for key, own in grouped(in_profiles, "product", "file")],
        "ops": [
            key | errors_percent(own) for key, own in grouped(points, "product", "op", "basis")
        ],
    }
