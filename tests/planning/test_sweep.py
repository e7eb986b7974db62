import csv
import os
import pickle
import signal
import socket
import sys
import time
import warnings

import pandas as pd
import pytest

import npusim
from npusim.base.errors import InputError, NpusimWarning
from npusim.cli import main
from npusim.frontends.workload import load_workload, run_workload
from npusim.planning.sweep import dask_workers as sweep_dask
from npusim.planning.sweep import local_workers as sweep_local
from npusim.planning.sweep.points import evaluate

WORKLOAD = (
    "tensors: {x: {shape: [2048, 2048], dtype: float16}}\nops: [{op: aclnnAdd, inputs: [x, x]}]"
)
CORES = {"vector.cores": [8, 16, 32]}


@pytest.fixture
def job(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text(WORKLOAD)
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "rows.csv"


@pytest.fixture
def ran(monkeypatch):
    """Runs points in this process, last first, and lists them."""
    seen = []

    def run(job, points, processes):
        for point in reversed(points):
            seen.append(point.changes)
            yield point, evaluate(job, point)

    monkeypatch.setattr("npusim.planning.sweep.runner.run_locally", run)
    return seen


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_model_is_planned_at_each_point_and_resumed(out, ran, tmp_path):
    model, page = tmp_path / "m.json", tmp_path / "sweep.html"
    model.write_text('{"model_type": "gpt2", "n_layer": 1, "n_embd": 64, "n_head": 1}')
    flags = f"--prompt 8 --output 2 --vary rate=5,-1 --vary tpot=50,0.01 --price 2 --plot {page}"
    for _ in range(2):
        assert main(["sweep", str(model), *flags.split(), "-o", str(out)]) == 0
    planned, late, refused, _ = read(out)
    (plan,) = npusim.plan(model, prompt=8, output=2, rate=5, tpot=50).plans
    assert (planned["cards"], float(planned["tpot_ms"])) == ("1", plan["tpot_ms"])
    assert "times the target" in late["error"]
    assert "--rate" in refused["error"]
    assert len(ran) == 4 + 3
    assert "How far to trust" in page.read_text()


def test_rows_are_in_order_and_equal_single_runs(job, out):
    flags = ["--product", "a2", "--product", "950", "--vary", "vector.cores=8,0,16", "--jobs", "2"]
    assert main(["sweep", str(job), *flags, "--set", "hbm.bandwidth=1TB/s", "-o", str(out)]) == 0
    rows = read(out)
    assert [(row["product"], row["vector.cores"]) for row in rows] == [
        (product, cores) for product in ("910b2", "950pr") for cores in ("8", "0", "16")
    ]
    for row in rows:
        if row["vector.cores"] == "0":
            assert "vector.cores" in row["error"] and not row["total_us"]
            continue
        overrides = ["hbm.bandwidth=1TB/s", f"vector.cores={row['vector.cores']}"]
        device = npusim.Device(row["product"], overrides=overrides, timing_only=True)
        run_workload(load_workload(job), device)
        assert float(row["total_us"]) == device.trace.total_us
    assert out.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vary hbm.bandwith=1TB/s", "Did you mean 'bandwidth'"),
        ("--vary hbm=1", "a section"),
        ("--vary hbm.bandwidth=1,2", "no unit"),
        ("--vary hbm.bandwidth", "V1,V2"),
        ("--vary vector.cores=1 --vary vector.cores=2", "twice"),
        ("--jobs 0", "at least 1"),
        ("--plot rows.bmp", "must end in"),
    ],
)
def test_bad_input_runs_and_writes_nothing(job, out, ran, capsys, flags, message):
    assert main(["sweep", str(job), *flags.split(), "-o", str(out)]) == 2
    assert message in capsys.readouterr().err
    assert not ran and not out.exists()


def test_a_sweep_in_which_every_point_fails_exits_with_one(job, out, ran):
    assert main(["sweep", str(job), "--vary", "vector.unified_buffer=16B", "-o", str(out)]) == 1
    assert "overflows" in read(out)[0]["error"]


@pytest.mark.parametrize("cut_bytes", [0, 5, 40])
def test_an_interrupted_sweep_resumes(job, out, ran, cut_bytes):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    whole = out.with_name("whole.csv")
    expected = npusim.sweep(job, CORES, output=whole)
    with pytest.raises(KeyboardInterrupt):
        npusim.sweep(job, CORES, output=out, on_progress=interrupt)
    os.truncate(out, out.stat().st_size - cut_bytes)
    ran.clear()
    pd.testing.assert_frame_equal(npusim.sweep(job, CORES, output=out), expected)
    assert len(ran) == (2 if cut_bytes else 1)
    assert out.read_bytes() == whole.read_bytes()
    assert not list(out.parent.glob("*.bak"))


@pytest.mark.parametrize("change", ["job", "product", "setting"])
def test_rows_of_something_else_are_kept_aside_and_not_reused(job, out, ran, change):
    product = job.with_name("mine.yaml")
    product.write_text("extends: a2")
    npusim.sweep(job, CORES, product, output=out)
    before = out.read_bytes()
    if change == "job":
        job.write_text(WORKLOAD.replace("2048,", "1024,"))
    if change == "product":
        product.write_text("extends: a3")
    overrides = ["l2.size=8MiB"] if change == "setting" else []
    with pytest.warns(NpusimWarning, match=r"rows\.csv\.1\.bak"):
        npusim.sweep(job, CORES, product, output=out, overrides=overrides)
    assert len(ran) == 6
    assert out.with_name("rows.csv.1.bak").read_bytes() == before


def test_an_unrelated_file_is_left_alone(job):
    with pytest.raises(InputError, match="not a sweep's file"):
        npusim.sweep(job, CORES, output=job)
    assert job.read_text() == WORKLOAD


def test_cells_stay_text_as_they_are_appended_and_at_the_end(job, out, ran):
    def check(done, total):
        assert [row["product"] for row in read(out)] == ["'=1+1"] * done

    npusim.sweep(job, CORES, overrides=["name==1+1"], output=out, on_progress=check)
    check(3, 3)


def test_the_plot_is_to_scale_with_a_line_for_each_product(job, ran):
    from matplotlib.figure import Figure

    rows = npusim.sweep(job, {"hbm.bandwidth": "1TB/s,500GB/s"}, ["a2", "950"])
    ax = npusim.plot_sweep(rows, ax=Figure().add_subplot())
    assert [list(line.get_xdata()) for line in ax.lines] == [[5e11, 1e12]] * 2
    assert list(ax.lines[1].get_ydata()) == list(rows["total_us"][[3, 2]])


def test_a_value_that_reads_like_a_bad_key_fails_alone(job, ran):
    rows = npusim.sweep(job, {"vector.cores": ["x: unknown key.", 8]})
    assert list(rows["total_us"].isna()) == [True, False]


def test_a_point_that_ends_its_process_does_not_stop_the_rest(job, monkeypatch):
    script = """
import os
from npusim.planning.sweep import local_workers as local
real = local.evaluate
local.evaluate = lambda job, p: os._exit(9) if p.changes["vector.cores"] == 16 else real(job, p)
local._serve()
"""
    monkeypatch.setattr(sweep_local, "_COMMAND", (sys.executable, "-c", script))
    rows = npusim.sweep(job, CORES, jobs=1)
    assert list(rows["total_us"].isna()) == [False, True, False]
    assert "status 9" in rows["error"][1]


def test_a_cluster_gives_the_same_rows_also_when_a_worker_is_lost(job, out):
    distributed = pytest.importorskip("distributed")
    vary = {"vector.cores": range(0, 48, 6), "vector.unified_buffer": ["16B", "192KiB"]}
    npusim.sweep(job, vary, output=out, jobs=1)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **local
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        address, whole, lost = cluster.scheduler_address, out.with_stem("a"), out.with_stem("b")
        npusim.sweep(job, vary, output=whole, scheduler=address)
        victim, pid = client.run(os.getpid).popitem()

        def disturb(done, total):
            # The workers must not need the file.
            job.unlink(missing_ok=True)
            if done == total // 2:
                os.kill(pid, signal.SIGKILL)

        npusim.sweep(job, vary, output=lost, scheduler=address, on_progress=disturb)
        assert victim not in client.nthreads()
    assert whole.read_bytes() == lost.read_bytes() == out.read_bytes()


@pytest.fixture
def cluster(monkeypatch):
    """One worker, which its nanny starts again when it dies."""
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(sweep_dask, "_QUIET_S", 0.5)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    scheduler = {"dashboard": False, "allowed_failures": 0}
    # A LocalCluster closes the nanny of a worker that is away 15 s after it died.
    patient = {"distributed.deploy.lost-worker-timeout": "1h"}
    with (
        pytest.importorskip("dask").config.set(patient),
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, scheduler_kwargs=scheduler, **local
        ) as started,
    ):
        yield started


@pytest.mark.filterwarnings("ignore:the cluster has no workers")
def test_a_point_that_kills_its_worker_fails_alone(job, cluster, monkeypatch):
    def deadly(packed_point, job, release):
        point = pickle.loads(packed_point)
        if point.changes["vector.cores"] == 16:
            os._exit(9)
        return evaluate(job, point)

    monkeypatch.setattr(sweep_dask, "_evaluate", deadly)
    cores = [4, 8, 16, 24, 32]
    rows = npusim.sweep(job, {"vector.cores": cores}, scheduler=cluster.scheduler_address)
    assert list(rows["total_us"].isna()) == [count == 16 for count in cores]
    assert "also when it ran alone" in rows["error"][2]


def test_a_sweep_says_each_time_that_it_has_no_workers_and_goes_on(job, cluster, monkeypatch):
    def slow(packed_point, job, release):
        time.sleep(1)
        return evaluate(job, pickle.loads(packed_point))

    def lose_the_worker(done, total):
        if done < 2:
            cluster.scale(0)
            cluster.sync(cluster._correct_state)

    def start_a_worker(message, *_):
        if "no workers" in str(message):
            said.append(message)
            cluster.scale(1)
            cluster.wait_for_workers(1)

    said = []
    monkeypatch.setattr(sweep_dask, "_evaluate", slow)
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        warnings.showwarning = start_a_worker
        address = cluster.scheduler_address
        rows = npusim.sweep(job, CORES, scheduler=address, on_progress=lose_the_worker)
    assert len(said) == 2 and rows["total_us"].notna().all()


def test_a_missing_scheduler_or_library_is_bad_input(job, out, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(sweep_dask, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match="cannot reach"):
            npusim.sweep(job, CORES, output=out, scheduler=address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(InputError, match=r"npusim\[dask\]"):
            npusim.sweep(job, CORES, output=out, scheduler=address)
    assert not out.exists()
