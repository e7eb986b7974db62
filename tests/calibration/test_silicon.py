"""The shipped products against the measurements that they were fitted to."""

from statistics import median

import pytest

from npusim import load_product
from npusim.calibration.measurements import Measured, read_suites
from npusim.calibration.validation import compare, summarise


@pytest.mark.parametrize("chip", ["910b2", "950pr"])
def test_benchmark_groups(shared, chip):
    (suite,) = (s for s in read_suites(shared / "silicon" / "bench.csv") if s.chip == chip)
    points = [point for point in compare([Measured(suite, load_product(chip))]) if point.group]
    summary = summarise(points)
    groups = {entry["group"]: entry["npusim"] for entry in summary["groups"]}
    assert groups["vector"]["median"] <= 10 and groups["vector"]["p90"] <= 40
    assert groups["cube"]["median"] <= 12
    assert groups["attention"]["median"] <= 20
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
