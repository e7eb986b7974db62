"""Files that a release wrote still open whole, and hold what they held.

stored.json is what release 0.1.0 read from them, by `python -m tests.released.test_stored_files`.
No time of a new run is checked, since those may improve.
"""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
import yaml

import npusim
from tests.released.support import SAMPLES, TRACES, cli, cli_json, read_rows, write_record

RECORD = Path(__file__).with_name("stored.json")
TRACE_NAMES = ["elementwise-v1.trace", "matmul-v1.trace", "pytorch-v1.trace", "tile-v1.trace"]
TABLES = "time_by_op time_by_module time_by_source pipe_utilisation stalls bytes_by_level"
PLOTS = "plot_timeline plot_roofline plot_bandwidth plot_buffer_use plot_top_ops"
WORKLOAD, SWEEP = SAMPLES / "workload.yaml", SAMPLES / "sweep-v1.csv"
STANDALONE, CALIBRATED = SAMPLES / "standalone-v1.yaml", SAMPLES / "calibrated-v1.yaml"

each_trace = pytest.mark.parametrize("name", TRACE_NAMES)
each_product = pytest.mark.parametrize("path", [STANDALONE, CALIBRATED], ids=lambda path: path.name)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def recorded(name):
    return json.loads(RECORD.read_text(encoding="utf-8"))[name]


def contents(trace):
    """Of each table: its rows, the sum of each column of numbers, and the counts of each text."""
    frames = {name: getattr(trace, name) for name in ("ops", "kernels", "instructions")}
    frames |= {name: getattr(trace, name)() for name in TABLES.split()}
    found = {
        "total_us": float(trace.ops["duration_us"].sum()),
        "op names": list(trace.ops["op"]),
        "op times": [float(f"{time:.10g}") for time in trace.ops["duration_us"]],
        "kernel names": list(trace.kernels["name"]),
        "hazards": [
            f"{each['kind']} in call {each['call']}, {each['memory']} {each['start_byte']} to "
            f"{each['end_byte']}, at {' '.join(each['sources'])}"
            for each in trace.hazards
        ],
    }
    for name, frame in frames.items():
        found[f"{name} rows"] = len(frame)
        for column, values in frame.reset_index(drop=not frame.index.names[0]).items():
            if pd.api.types.is_numeric_dtype(values):
                found[f"{name}.{column}"] = float(f"{values.sum():.10g}")
            else:
                found[f"{name}.{column}"] = dict(sorted(values.astype(str).value_counts().items()))
    return found


@each_trace
def test_a_trace_holds_what_it_held(name):
    now = contents(npusim.load_trace(TRACES / name))
    for key, value in recorded(name).items():
        assert now[key] == pytest.approx(value), key


@each_trace
def test_a_trace_is_the_same_after_saving_it_again(name, tmp_path):
    trace = npusim.load_trace(TRACES / name)
    trace.save(tmp_path / name)
    assert contents(npusim.load_trace(tmp_path / name)) == contents(trace)


@each_trace
def test_a_trace_holds_no_absolute_path(name):
    with zipfile.ZipFile(TRACES / name) as archive:
        text = archive.read("trace.json").decode()
    assert not any(start in text for start in ('"/', "(/"))


@each_trace
def test_every_call_is_explained(name):
    trace = npusim.load_trace(TRACES / name)
    for index, op in enumerate(recorded(name)["op names"]):
        explanation = trace.explain(index)
        assert op in str(explanation)
        assert explanation.cause
        assert sum(explanation.path_us.values()) > 0


def test_a_kernel_of_your_own_is_explained_by_its_lines():
    explanation = npusim.load_trace(TRACES / "tile-v1.trace").explain("square")
    assert "tile_kernel.py:22" in explanation.sources_us


@each_trace
def test_a_trace_is_plotted(name):
    trace = npusim.load_trace(TRACES / name)
    for plot in PLOTS.split():
        assert getattr(trace, plot)().has_data(), plot
    assert trace.plot_products("950").has_data()


@each_trace
def test_a_trace_is_reported(name, tmp_path):
    cli("report", TRACES / name, "-o", tmp_path / "report.html", "--top", 1)
    page, held = (tmp_path / "report.html").read_text(encoding="utf-8"), recorded(name)
    assert max(zip(held["op times"], held["op names"], strict=True))[1] in page


@each_trace
def test_a_trace_is_exported(name, tmp_path):
    held = recorded(name)
    cli("export", TRACES / name, "--format", "perfetto", "-o", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text(encoding="utf-8"))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert {*held["op names"], *held["instructions.instruction"]} <= {s["name"] for s in slices}
    assert max(s["ts"] + s["dur"] for s in slices) == pytest.approx(held["total_us"], abs=0.01)

    cli("export", TRACES / name, "--format", "csv", "-o", tmp_path / "kernels.csv")
    times = [float(row["Duration(us)"]) for row in read_rows(tmp_path / "kernels.csv")]
    assert sum(times) == pytest.approx(held["total_us"], abs=0.001 * len(times))
    assert len(cli_json("estimate", tmp_path / "kernels.csv")["ops"]) == len(times)


@pytest.mark.parametrize("name", [name for name in TRACE_NAMES if name != "tile-v1.trace"])
def test_a_trace_runs_on_another_product(name):
    trace, held = npusim.load_trace(TRACES / name), recorded(name)
    other = trace.on("950")
    for column in ("op", "module", "source"):
        assert list(other.ops[column]) == list(trace.ops[column])
    assert "carried" not in set(other.ops["basis"])
    assert (other.ops["duration_us"] > 0).all()
    assert trace.compare(other)["time_us"].sum() == pytest.approx(held["total_us"])


def test_kernels_of_your_own_keep_their_time_on_another_product():
    other = npusim.load_trace(TRACES / "tile-v1.trace").on("950dt")
    assert set(other.ops["basis"]) == {"carried"}
    assert list(other.ops["duration_us"]) == pytest.approx(recorded("tile-v1.trace")["op times"])


def leaves(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


@pytest.mark.parametrize(
    ("path", "mark"), [(STANDALONE, "assumed"), (CALIBRATED, "fitted")], ids=["alone", "calibrated"]
)
def test_a_product_keeps_its_written_values(path, mark):
    written = dict(leaves(yaml.safe_load(path.read_text(encoding="utf-8"))))
    shown = cli_json("products", path)
    for key in ("name", "line", "family", "evidence"):
        assert shown[key] == written.pop(key, shown[key])
    for key in ("version", "extends", "marks", "chip"):
        written.pop(key, None)
    assert {key: shown["fields"][key]["value"] for key in written} == written
    assert {shown["fields"][key]["mark"] for key in written} == {mark}
    assert any(key.startswith("kernels.") for key in written)


def test_the_standalone_product_means_what_it_meant():
    shown, held = cli_json("products", STANDALONE), recorded(STANDALONE.name)
    assert {key: shown[key] for key in held} == held


def test_the_samples_of_format_2_open():
    ops = npusim.load_trace(TRACES / "matmul-v2.trace").ops
    assert list(ops["op"]) == ["aclnnMatmul", "aclnnAdd"]
    assert (ops["high_us"] < 1.5 * ops["duration_us"]).all(), "format 1 would give a factor of 2"
    assert npusim.load_product(SAMPLES / "calibrated-v2.yaml").kernels["Gelu"].code_bytes == 1590


@each_product
def test_a_product_runs_a_workload(path):
    run = cli_json("run", WORKLOAD, "--product", path, "--timing-only")
    assert [op["op"] for op in run["ops"]] == ["aclnnMatmul", "aclnnAdd"]
    assert all(op["duration_us"] > 0 for op in run["ops"])


@each_product
def test_a_products_kernel_constants_take_effect(path, tmp_path):
    """A file that loads is not enough: its `kernels` section must still reach the timing."""
    product = yaml.safe_load(path.read_text(encoding="utf-8"))
    product["kernels"]["Add"]["startup"] = "1000 us"
    slow = tmp_path / "slow.yaml"
    slow.write_text(yaml.safe_dump(product), encoding="utf-8")
    before, after = (
        cli_json("run", WORKLOAD, "--product", each, "--timing-only") for each in (path, slow)
    )
    assert after["total_us"] > before["total_us"] + 50


def sweep_into(path):
    """The command that wrote the sample."""
    vary = ["--vary", "hbm.bandwidth=0.8TB/s,1.6TB/s", "--vary", "cube.cores=0,12,24"]
    cli("sweep", WORKLOAD, "--product", STANDALONE, *vary, "--jobs", 1, "-o", path)
    return read_rows(path)


def test_a_sweep_is_read_and_plotted():
    rows = pd.read_csv(SWEEP)
    assert list(rows["error"].notna()) == [True, False, False] * 2
    lines = npusim.plot_sweep(rows).get_lines()
    drawn = sorted(time for line in lines for time in line.get_ydata() if pd.notna(time))
    assert drawn == pytest.approx([17.452508, 19.012212, 21.334125, 21.441131])


def test_a_sweep_resumes_and_loses_no_row(tmp_path):
    """An id holds npusim's version, so a later one sets the rows aside in place of reusing them."""
    path = shutil.copy(SWEEP, tmp_path / "sweep.csv")
    for old, new in zip(read_rows(SWEEP), sweep_into(path), strict=True):
        assert bool(new["total_us"]) == bool(old["total_us"])
        if new["point_id"] == old["point_id"]:
            assert new["total_us"] == old["total_us"]
        else:
            assert (tmp_path / "sweep.csv.1.bak").read_bytes() == SWEEP.read_bytes()


def test_a_sweeps_rows_are_reused_when_their_ids_match(tmp_path):
    """With current ids, and a time that no run gives, so that reuse shows."""
    rows, path = read_rows(SWEEP), tmp_path / "sweep.csv"
    for row, fresh in zip(rows, sweep_into(tmp_path / "fresh.csv"), strict=True):
        row.update(point_id=fresh["point_id"], total_us=row["total_us"] and "12345.5")
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    assert [row["total_us"] for row in sweep_into(path)] == ["", "12345.5", "12345.5"] * 2


if __name__ == "__main__":
    record = {name: contents(npusim.load_trace(TRACES / name)) for name in TRACE_NAMES}
    record[STANDALONE.name] = cli_json("products", STANDALONE)
    del record[STANDALONE.name]["fields"]
    write_record(RECORD, record)
