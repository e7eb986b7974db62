"""The shipped products against the measurements that they were fitted to."""

from dataclasses import replace
from statistics import median

import pytest

from npusim import load_product
from npusim.calibration.measurements import Measured, read_suites
from npusim.calibration.validation import compare, summarise
from npusim.frontends.profile import estimate_rows, read_profile


@pytest.mark.parametrize(("chip", "most", "far_off"), [("910b2", 17, 12), ("950pr", 13, 8)])
def test_benchmarks(shared, chip, most, far_off):
    (suite,) = (s for s in read_suites(shared / "silicon" / "bench.csv") if s.chip == chip)
    points = compare([Measured(suite, load_product(chip))])
    summary = summarise(points)
    overall = summary["tables"][0]["npusim"]
    assert overall["median"] <= most and overall["beyond_2x"] <= far_off
    assert 70 <= overall["coverage"] <= 95
    groups = {entry["group"]: entry["npusim"] for entry in summary["groups"]}
    assert groups["vector"]["median"] <= 10 and groups["vector"]["p90"] <= 40
    assert groups["cube"]["median"] <= 12
    assert groups["attention"]["median"] <= 20
    assert all(entry["high_over_low"] <= 1.9 for entry in groups.values())
    (foreach,) = (entry for entry in summary["ops"] if entry["op"] == "ForeachAddcdivScalar")
    assert foreach["npusim"]["median"] <= 10
    assert {point.basis for point in points} == {"modelled"}


@pytest.mark.parametrize(
    ("name", "chip", "total", "summed"),
    [
        ("qwen3-train-last-stage-910b4.csv", "910b4", 10, 20),
        ("alexnet-train-910b2.csv", "910b2", 10, 20),
        ("longcat-decode-a3.csv.gz", "a3", 15, 30),
    ],
)
def test_profiles(shared, name, chip, total, summed):
    (suite,) = read_suites(shared / "profiles" / name)
    points = compare([Measured(suite, load_product(chip))])
    (entry,) = summarise(points)["profiles"]
    assert abs(entry["npusim"]["total"]) <= total
    assert entry["npusim"]["summed_absolute"] <= summed
    assert entry["modelled_percent"] >= 85
    if name.startswith("qwen3"):
        simple = [p for p in points if p.op in ("Add", "Mul", "Cast", "Pows")]
        assert median(abs(p.estimates_us["npusim"] / p.measured_us - 1) for p in simple) <= 0.15
        (pipes,) = summarise(points)["pipes"]
        assert max(pipes["V"], pipes["MTE2"], pipes["S"]) <= 25 and pipes["MTE3"] <= 40


@pytest.mark.parametrize(
    ("name", "context"), [("dsv3-decode", 4096), ("glm5-decode", None), ("qwen3-32b-prefill", 4096)]
)
def test_serving_kernels_by_shape(shared, name, context):
    rows = read_profile(shared / "silicon" / "by-shape" / f"{name}-byshape-a3.csv")
    found = estimate_rows((replace(row, context=context) for row in rows), load_product("a3"))
    computed = [each for each in found if not each.row.is_collective]
    simulated_us = sum(each.row.count * each.duration_us for each in computed)
    measured_us = sum(each.row.count * each.row.measured_us for each in computed)
    assert simulated_us == pytest.approx(measured_us, rel=0.2)
    unknown = [] if context else ["LightningIndexer"]
    assert [each.row.type for each in computed if each.basis != "modelled"] == unknown
