"""The simulator's errors on measured cases, beside those of two simple models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from npusim.calibration.cross_validation import HeldOut
from npusim.calibration.measurements import Case, Measured, Outcome, pipe_times_us
from npusim.product import Product

# The line has no time for an op with too few cases, so it gives no total.
_TOTALLED = ("npusim", "cross_validated", "roofline")
MODELS = (*_TOTALLED, "line", "op_left_out")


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
    # The 80% interval of npusim's time, and of the cross-validated one.
    intervals_us: dict[str, tuple[float, float]]
    # The simulated and the measured time of each pipe, where counters were recorded.
    pipes_us: dict[str, tuple[float, float]]


def compare(measured: Sequence[Measured], held_out: HeldOut | None = None) -> list[Point]:
    points: list[Point] = []
    first = 0
    for each in measured:
        points += _points(each, held_out, first)
        first += len(each.suite.cases)
    return points


def _points(measured: Measured, held_out: HeldOut | None, first: int) -> Iterator[Point]:
    suite, product = measured
    outcomes = suite.simulate(product)
    for at, (case, mean_us) in enumerate(
        zip(suite.cases, suite.means_us(outcomes), strict=True), first
    ):
        lead = outcomes[case.rows[0]]
        if lead.basis == "carried":
            continue
        others = [each for each in suite.cases if each.op == case.op and each is not case]
        simple_us = {"roofline": _roofline_us(case, lead, product)} | _line_us(case, others)
        about = suite.name, product.name, case.op, case.group, lead.basis, suite.kind == "profile"
        has_counters = bool(pipe_times_us(suite, case, outcomes))
        for row, measured_us in zip(case.rows, case.measured_us, strict=True):
            found = outcomes[row]
            times_us = {"npusim": found.duration_us} | simple_us
            intervals_us = {"npusim": (found.low_us, found.high_us)}
            if held_out and mean_us:
                ratio, spread = found.duration_us / mean_us, held_out.spreads[at]
                time_us = times_us["cross_validated"] = ratio * float(held_out.case_us[at])
                spread = (
                    product.widened(spread) if spread >= 1 else found.high_us / found.duration_us
                )
                intervals_us["cross_validated"] = time_us / spread, time_us * spread
                if held_out.op_us[at]:
                    times_us["op_left_out"] = ratio * float(held_out.op_us[at])
            counters_us = suite.rows[row].pipes_us if has_counters else {}
            pipes_us = {
                pipe: (sum(each.pipes_us.get(pipe, 0.0) for each in found.launches), time_us)
                for pipe, time_us in counters_us.items()
            }
            yield Point(*about, measured_us, times_us, intervals_us, pipes_us)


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


def _overall(points: Sequence[Point]) -> dict[str, Any]:
    """Over all the rows of a table: the errors, the rows far off, and how the intervals hold."""
    entry = errors_percent(points)
    for model in points[0].intervals_us:
        own = [p for p in points if model in p.intervals_us]
        ends = np.array(
            [(*p.intervals_us[model], p.measured_us, p.estimates_us[model]) for p in own]
        )
        low_us, high_us, measured_us, time_us = ends.T
        entry[model] |= {
            "beyond_2x": float(100 * np.mean(abs(np.log2(time_us / measured_us)) > 1)),
            "coverage": float(100 * np.mean((low_us <= measured_us) & (measured_us <= high_us))),
            "high_over_low": float(np.median(high_us / low_us)),
        }
    if "op_left_out" in entry:
        by_op = (errors_percent(own) for _, own in _grouped(points, "op"))
        medians = [each["op_left_out"]["median"] for each in by_op if "op_left_out" in each]
        entry["op_left_out"]["median_over_ops"] = float(np.median(medians))
    return entry


def _pipe_errors(points: Sequence[Point]) -> dict[str, Any]:
    """Each pipe's absolute errors summed, and how often the busiest pipe is the right one."""
    entry: dict[str, Any] = {"rows": len(points)}
    for pipe in dict.fromkeys(pipe for p in points for pipe in p.pipes_us):
        times_us = np.array([p.pipes_us[pipe] for p in points if pipe in p.pipes_us])
        entry[pipe] = float(100 * abs(times_us[:, 0] - times_us[:, 1]).sum() / times_us[:, 1].sum())
    busiest = (np.argmax(list(p.pipes_us.values()), 0) for p in points)
    return entry | {"busiest_right": 100 * fmean(ours == theirs for ours, theirs in busiest)}


def _grouped(points: Iterable[Point], *fields: str) -> list[tuple[dict[str, Any], list[Point]]]:
    groups: dict[tuple[Any, ...], list[Point]] = {}
    for point in points:
        groups.setdefault(tuple(getattr(point, field) for field in fields), []).append(point)
    return [(dict(zip(fields, key, strict=True)), own) for key, own in sorted(groups.items())]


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

    def each(entry: Callable[..., Any], chosen: Callable[[Point], Any], *fields: str) -> list[Any]:
        return [
            key | entry(own) for key, own in _grouped(filter(chosen, points), "product", *fields)
        ]

    return {
        "tables": each(_overall, lambda p: not p.is_profile, "file"),
        "groups": each(_overall, lambda p: p.group, "group"),
        "profiles": each(_totals, lambda p: p.is_profile, "file"),
        "pipes": each(_pipe_errors, lambda p: p.pipes_us, "file"),
        "ops": each(errors_percent, bool, "op", "basis"),
    }
