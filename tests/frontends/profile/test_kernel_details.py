import csv

import pytest

import npusim
from npusim.cli.entry import main
from npusim.frontends.profile.estimating import estimate_rows
from npusim.frontends.profile.reading import read_profile

HALF = "float16"
HEADS = [2, 8, 512, 64]


def attend(d, op="aclnnFlashAttentionScore", **options):
    d.call(op, *(d.empty(HEADS, HALF) for _ in range(3)), **options)


WORK = {
    "cast": lambda d: d.call(
        "aclnnAdd", d.empty([512, 1024], "int32"), d.empty([1024], "float32"), 1.0
    ),
    "scalar": lambda d: d.call("aclnnMuls", d.empty([512, 1024], "bfloat16"), 2.0),
    "matmul": lambda d: d.call(
        "aclnnMatmul", d.empty([512, 1024], HALF), d.empty([768, 1024], HALF).permute(1, 0)
    ),
    "batch": lambda d: d.call(
        "aclnnMatmul", d.empty([4, 256, 128], HALF), d.empty([4, 128, 512], HALF)
    ),
    "attention": attend,
    "causal": lambda d: attend(d, causal=True),
    "infer": lambda d: attend(d, "aclnnFusedInferAttentionScore"),
    "positions first": lambda d: d.call(
        "aclnnFlashAttentionScore",
        *(d.empty([2, 512, 8, 64], HALF).permute(0, 2, 1, 3) for _ in range(3)),
    ),
    "softmax": lambda d: d.call("aclnnSoftmax", d.empty([8, 64, 1024], HALF), -1),
    "norm": lambda d: d.call("aclnnRmsNorm", d.empty([512, 1024], HALF), d.empty([1024], HALF)),
    "sum": lambda d: d.call("aclnnReduceSum", d.empty([512, 1024], "float32"), dim=1),
    "generic": lambda d: d.call(
        "Generic", [d.empty([512, 1024], HALF)], [d.empty([512], "int64")], name="aten.mode"
    ),
    "upload": lambda d: d.call("MemcpyHostToDevice", d.empty([512, 1024], HALF)),
    "download": lambda d: d.call("MemcpyDeviceToHost", d.empty([512, 1024], HALF)),
}


def export(device, folder):
    device.trace.save(folder / "trace")
    path = folder / "kernel_details.csv"
    assert main(["export", str(folder / "trace"), "--format", "csv", "-o", str(path)]) == 0
    with open(path, newline="") as file:
        return path, list(csv.DictReader(file))


@pytest.mark.parametrize("name", WORK)
def test_an_export_is_estimated_as_it_ran(tmp_path, name):
    device = npusim.Device("910b2", timing_only=True)
    WORK[name](device)
    (call,) = device.trace.calls
    path, rows = export(device, tmp_path)
    times_us = [kernel.duration_us for kernel in call.kernels]
    assert [float(row["Duration(us)"]) for row in rows] == pytest.approx(times_us, abs=1e-3)
    assert all(None not in (*row, *row.values()) for row in rows)
    estimates = estimate_rows(read_profile(path), device.product)
    assert {estimate.basis for estimate in estimates} == {call.basis}
    assert [estimate.duration_us for estimate in estimates] == pytest.approx(times_us, rel=0.02)


@pytest.mark.parametrize("name", ["=1+1", "-2", "@x", '+a,"b"'])
def test_a_formula_stays_text_and_reads_back(tmp_path, name):
    device = npusim.Device(timing_only=True)
    device.call("Generic", [device.empty([8], HALF)], [device.empty([8], HALF)], name=name)
    path, (row,) = export(device, tmp_path)
    assert row["Name"] == row["Type"] == f"'{name}"
    assert read_profile(path)[0].name == name


def test_an_empty_trace_gives_no_rows(tmp_path):
    path, rows = export(npusim.Device(), tmp_path)
    assert not rows
    assert "Duration(us)" in path.read_text()
