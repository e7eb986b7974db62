import csv
import json
from collections import Counter
from decimal import Decimal
from itertools import pairwise

import pytest

import npusim
from npusim.cli import main
from npusim.frontends.profile import estimate_rows, read_profile
from npusim.frontends.profile.writers import folder as writer

OUTPUT = "ASCEND_PROFILER_OUTPUT"
SIZE = [1024, 1024]


def rows_of(folder, name="kernel_details.csv"):
    with open(folder / OUTPUT / name, newline="") as file:
        return list(csv.DictReader(file))


def slices_of(folder, process):
    events = json.loads((folder / OUTPUT / "trace_view.json").read_text())
    pid = {e["args"]["name"]: e["pid"] for e in events if e["name"] == "process_name"}[process]
    return [e for e in events if e["ph"] == "X" and e["pid"] == pid]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def trace():
    """An upload; a product beside an all-reduce whose last rank is late; and then a sum."""
    device = npusim.Device("a2", timing_only=True)
    x, gradient = device.empty(SIZE, "float16"), device.empty(SIZE, "float16")
    device.call("MemcpyHostToDevice", x)
    device.synchronize()
    with npusim.region("ProfilerStep#4"):
        with device.on_stream(other := device.timeline.new_stream()):
            device.timeline.hold(other, device.timeline.ready_us(other) + 9)
            device.call("HcclAllReduce", gradient, 4)
        with npusim.region("forward"):
            device.call("aclnnMatmul", x, x)
    device.synchronize()
    with npusim.region("ProfilerStep#5"):
        device.call("aclnnAdd", x, x, 1.0)
    return device.trace


@pytest.fixture
def export(trace, tmp_path):
    trace.save(tmp_path / "t.trace")
    command = ["export", str(tmp_path / "t.trace"), "--format"]
    return lambda path, form="ascend": main([*command, form, "-o", str(path)])


@pytest.fixture
def folder(export, tmp_path):
    assert export(tmp_path / "runs" / "a_ascend_pt") == 0
    return tmp_path / "runs" / "a_ascend_pt"


def test_rows_follow_the_timeline(trace, folder):
    _, reduce, product, add = trace.calls
    rows = rows_of(folder)
    assert [(r["Step Id"], r["Stream ID"], r["Type"], r["Accelerator Core"]) for r in rows] == [
        ("4", "1", "hcom_allReduce_", "COMMUNICATION"),
        ("4", "0", product.kernels[0].name, "AI_CORE"),
        ("5", "0", "Add", "AI_VECTOR_CORE"),
    ]
    times_us = [[float(row[f"{key}(us)"]) for key in ("Start Time", "Duration")] for row in rows]
    assert times_us[0] == pytest.approx([reduce.start_us - 9, reduce.duration_us + 9], abs=2e-3)
    assert times_us[2] == pytest.approx([add.start_us, add.duration_us], abs=2e-3)
    waits_us = [float(row["Wait Time(us)"]) for row in rows]
    assert waits_us == pytest.approx([0, 0, add.start_us - product.end_us], abs=2e-3)
    statistics = {row["OP Type"]: row for row in rows_of(folder, "op_statistic.csv")}
    assert statistics.keys() == {"Add", product.kernels[0].name}
    assert statistics["Add"]["Total Time(us)"] == rows[2]["Duration(us)"]


def test_the_columns_are_those_of_a_real_file(folder, shared):
    real = (shared / "profiles" / "tinymlp-910b3.csv").read_text().splitlines()[0]
    assert list(rows_of(folder)[0]) == real.split(",")


def test_the_overlap_analysis_adds_up_to_the_elapsed_time(trace, folder):
    _, reduce, product, add = trace.calls
    totals_us = Counter()
    for each in slices_of(folder, "Overlap Analysis"):
        totals_us[each["name"]] += each["dur"]
    hidden_us = product.end_us - product.start_us
    assert product.end_us < reduce.end_us
    expected_us = {
        "Computing": hidden_us + add.duration_us,
        "Communication": reduce.duration_us + 9,
        "Communication(Not Overlapped)": reduce.duration_us + 9 - hidden_us,
        "Free": trace.elapsed_us - reduce.duration_us - 9 - add.duration_us,
    }
    assert totals_us == pytest.approx(expected_us, abs=5e-3)
    waits = [e["dur"] for e in slices_of(folder, "Communication") if e["name"] == "Notify_Wait"]
    assert waits == pytest.approx([9], abs=2e-3)


def test_the_host_has_its_calls_inside_their_regions(trace, folder):
    host = {each["name"]: each for each in slices_of(folder, "Python")}
    assert host.keys() == {"ProfilerStep#4", "ProfilerStep#5", "forward"} | {
        call.op for call in trace.calls
    }
    dispatch_us = trace.product.host.dispatch_us
    assert host["ProfilerStep#4"]["dur"] == pytest.approx(2 * dispatch_us, abs=2e-3)
    start, end = (
        {name: Decimal(e["ts"]) + Decimal(str(e["dur"])) * at for name, e in host.items()}
        for at in (0, 1)
    )
    assert end["HcclAllReduce"] < start["forward"] < start["aclnnMatmul"]
    assert end["aclnnMatmul"] <= end["forward"] <= end["ProfilerStep#4"]
    kinds = [each["args"]["Task Type"] for each in slices_of(folder, "Ascend Hardware")]
    assert kinds == ["PCIE_DMA_SQE", "AI_CORE", "AI_VECTOR_CORE"]


def test_a_graph_is_one_call_of_the_host(tmp_path):
    device = npusim.Device("a2", timing_only=True)
    with device.as_graph():
        for _ in range(3):
            device.call("aclnnAbs", device.empty([8], "float16"))
    writer.write_folder(device.trace, tmp_path)
    assert [each["name"] for each in slices_of(tmp_path, "Python")] == ["graph replay"]
    assert len(rows_of(tmp_path)) == 3


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        *((f"Hccl{name}", [4]) for name in ("AllReduce", "AllGather", "ReduceScatter", "AlltoAll")),
        ("HcclBroadcast", [16]),
        ("HcclSend", [0, 9]),
        ("HcclRecv", [9, 0]),
        ("aclnnMoeDistributeDispatchV2", [6, 16]),
        ("aclnnMoeDistributeCombineV2", [6, 16]),
    ],
)
def test_a_collective_is_read_back_with_its_group(tmp_path, op, arguments):
    device = npusim.Device("a2", timing_only=True)
    device.call(op, device.empty([4, 16, 1024], "float16"), *arguments)
    writer.write_folder(device.trace, tmp_path)
    (estimate,) = estimate_rows(read_profile(tmp_path), device.product)
    assert estimate.basis == "modelled"
    assert estimate.duration_us == pytest.approx(device.trace.total_us)


def test_the_csv_has_streams_and_waits(trace, export, tmp_path):
    assert export(tmp_path / OUTPUT / "kernel_details.csv", "csv") == 0
    rows = rows_of(tmp_path)
    assert [row["Stream ID"] for row in rows] == ["0", "1", "0", "0"]
    ordered = sorted(trace.calls, key=lambda call: call.start_us)
    gaps_us = [max(0, b.start_us - a.start_us - a.duration_us) for a, b in pairwise(ordered)]
    waits_us = [float(row["Wait Time(us)"]) for row in rows]
    assert sorted(waits_us) == pytest.approx(sorted([0, *gaps_us]), abs=2e-3)


def test_an_export_replaces_an_earlier_one(export, folder):
    before = contents(folder)
    (folder / "profiler_info_0.json").rename(folder / "profiler_info_3.json")
    assert export(folder) == 0
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["notes.txt", f"{OUTPUT}/analysis.db", "profiler_info_0.json"])
def test_a_folder_with_anything_else_is_left_alone(export, folder, capsys, name):
    (folder / name).write_text("{}")
    before = contents(folder)
    assert export(folder) == 2
    assert "name a new or empty folder" in capsys.readouterr().err
    assert contents(folder) == before


def test_a_file_is_no_folder(export, tmp_path, capsys):
    assert export(tmp_path / "t.trace") == 2
    assert "is a file" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a_ascend_pt", "new"])
def test_a_full_disk_leaves_nothing_half_written(export, folder, monkeypatch, name):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    before = contents(folder.parent)
    monkeypatch.setattr(writer.kernel_details, "write_tasks", fail)
    assert export(folder.parent / name) == 2
    assert contents(folder.parent) == before
