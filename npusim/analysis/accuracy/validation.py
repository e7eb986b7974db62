"""The simulator's errors on measured cases, beside those of two simple models."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from npusim.analysis.accuracy.measurements import Case, Measured, Outcome
from npusim.base.dtypes import Array
from npusim.product import Product

MODELS = ("npusim", "cross_validated", "roofline", "line")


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
    points, first = [], 0
    for suite, product in measured:
        outcomes = suite.simulate(product)
        for index, (case, mean_us) in enumerate(
            zip(suite.cases, suite.means_us(outcomes), strict=True)
        ):
            lead = outcomes[case.rows[0]]
            if lead.basis == "carried":
                continue
            others = [each for each in suite.cases if each.op == case.op and each is not case]
            simple = {"roofline": _roofline_us(case, lead, product)} | _line_us(case, others)
            for row, measured_us in zip(case.rows, case.measured_us, strict=True):
                times_us = {"npusim": outcomes[row].duration_us} | simple
                if held_out_us is not None and mean_us:
                    times_us["cross_validated"] = (
                        times_us["npusim"] * float(held_out_us[first + index]) / mean_us
                    )
                is_profile = suite.kind == "profile"
                points.append(
                    Point(
                        suite.name,
                        product.name,
                        case.op,
                        case.group,
                        lead.basis,
                        is_profile,
                        measured_us,
                        times_us,
                    )
                )
        first += len(suite.cases)
    return points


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
    for model in MODELS[:3]:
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
