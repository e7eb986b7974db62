import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from npusim import Device, NpusimError, load_product, load_trace, region
from npusim.analysis.plots.window import Bins, Window
from npusim.frontends.pypto_pro import language as pl
from npusim.trace import Trace

PLOTS = ["timeline", "roofline", "bandwidth", "buffer_use", "top_ops", "products"]
TABLES = [
    "time_by_op",
    "time_by_module",
    "time_by_region",
    "time_by_source",
    "pipe_utilisation",
    "stalls",
    "bytes_by_level",
]
ELEMENTS = 1 << 18
AWKWARD = r"<script>$\nope{$"


def new_axes():
    return Figure(figsize=(9, 4)).add_subplot()


def words(ax):
    return " ".join(text.get_text() for text in ax.texts).replace("\n", " ")


@pytest.fixture(scope="module")
def vector():
    device = Device("a2")
    x = device.empty([ELEMENTS], "float32")
    device.call("aclnnAdd", device.call("aclnnAdds", x, 2.0), x)
    return device.trace


@pytest.fixture(scope="module")
def sampled():
    device = Device("a2", timing_only=True)
    q = device.empty([1, 24, 256, 64], "float16")
    device.call("MemcpyHostToDevice", q)
    device.call("aclnnFlashAttentionScore", q, q, q)
    device.call("aclnnAdds", device.empty([1 << 26], "float16"), 1.0)
    return device.trace


@pytest.fixture
def empty():
    return Device().trace


@pytest.fixture
def link(sampled):
    return Trace(sampled.product, True, sampled.calls[:1])


@pytest.fixture(scope="module")
def streams():
    device = Device("a3", timing_only=True)
    x, y = (device.empty([1 << 22], "float16") for _ in range(2))
    side = device.timeline.new_stream()
    for step in range(3):
        with region(f"step {step}"):
            device.call("aclrtMemcpy", x, None)
            device.timeline.hold(side, device.timeline.ready_us(side) + 50)
            with device.on_stream(side):
                device.call("HcclAllReduce", y, 2, out=y)
            device.call("aclnnInplaceAdds", x, 1.0)
    return device.trace


@pytest.fixture
def selection(streams):
    return streams.select(op="Hccl*")


@pytest.fixture
def copies(streams):
    return streams.select(op="aclrtMemcpy")


@pytest.fixture
def stored():
    return load_trace(Path(__file__).parents[2] / "traces" / "pytorch-v1.trace")


@pytest.mark.parametrize(
    "kind", ["empty", "vector", "sampled", "link", "streams", "selection", "copies", "stored"]
)
def test_every_trace_has_every_table_and_plot(kind, request, vector):
    trace = request.getfixturevalue(kind)
    for name in TABLES:
        assert list(getattr(trace, name)()) == list(getattr(vector, name)())
    assert trace.time_by_op()["time_us"].sum() == pytest.approx(trace.total_us)
    assert trace.product.name in trace._repr_html_()
    for name in PLOTS:
        ax = new_axes()
        assert getattr(trace, f"plot_{name}")(ax=ax) is ax
        assert "(" in ax.get_xlabel()


def test_bytes_are_those_of_the_tensors(vector, link):
    moved = vector.bytes_by_level()[["read_bytes", "written_bytes"]] / (4 * ELEMENTS)
    assert moved.loc["L2"].tolist() == [3, 2]
    assert moved.loc["UB"].tolist() == [2, 3]
    assert link.bytes_by_level().loc["host", "read_bytes"] == 24 * 256 * 64 * 2


def test_pipes_agree_with_the_engine_on_folded_cores(sampled):
    trace = Trace(sampled.product, True, sampled.calls[1:2])
    (run,) = trace.calls[0].kernels
    found = trace.pipe_utilisation()["utilisation"]
    assert found["cube", "M"] == pytest.approx(run.pipe_busy["M"])
    assert found["vector", "MTE2"] == pytest.approx(run.pipe_busy["vector.MTE2"])


def test_stalls_agree_with_the_instructions(vector):
    trace = Trace(vector.product, False, vector.calls[:1])
    rows = trace.instructions
    waits_us = rows.query("pipe == 'V' and waited_for == 'MTE2'")["wait_us"].sum()
    found_us = trace.stalls()["wait_us"]["vector", "V", "MTE2"]
    assert found_us == pytest.approx(waits_us / rows["core"].nunique())
    assert found_us > 0


def test_lines_inside_a_kernel_have_their_time():
    @pl.jit()
    def kernel(data: pl.Tensor[[1, 64], pl.DT_UINT8]):
        tile = pl.make_tile(pl.TileType([1, 64], pl.DT_UINT8), addr=0)
        with pl.section_vector():
            pl.load(tile, data, [0, 0])

    with Device("950") as device:
        kernel(np.zeros((1, 64), np.uint8))
    load = device.trace.instructions.query("instruction == 'gm_to_ub'").iloc[0]
    line = device.trace.time_by_source().query("instruction == 'gm_to_ub'").loc[load.source]
    assert line.time_us == pytest.approx(load.end_us - load.start_us)
    assert (line.level, line["count"]) == ("kernel", 1)


def test_comparing_with_slower_memory(sampled, empty):
    trace = Trace(sampled.product, True, sampled.calls[2:])
    half = f"hbm.bandwidth={trace.product.hbm.bandwidth_bytes_per_s / 2e9} GB/s"
    compared = trace.compare(trace.on("a2", [half]))
    assert compared.loc["aclnnAdds", "speedup"] == pytest.approx(0.5, rel=0.1)
    assert trace.compare(empty)["change_us"].sum() == pytest.approx(-trace.total_us)


def test_bins_hold_the_share_that_was_busy():
    bins = Bins(Window("", [], {}, 10.0, 14.0), 2, 4)
    bins.add_span(np.array([10.0]), 0, 0.5, 2.25)
    bins.add_span(np.array([10.0, 13.0]), 1, 0.25, 0.5, rate=2.0)
    np.testing.assert_allclose(bins.means(), [[0.5, 1, 0.25, 0], [0.5, 0, 0, 0.5]])


@pytest.mark.parametrize("kind", ["vector", "sampled"])
def test_the_area_under_the_bandwidth_is_the_bytes_read(kind, request):
    trace = request.getfixturevalue(kind)
    rates, edges_us, _ = trace.plot_bandwidth(ax=new_axes()).patches[-1].get_data()
    area_bytes = (rates * np.diff(edges_us)).sum() * 1e3
    assert area_bytes == pytest.approx(trace.ops["hbm_read_bytes"].sum(), rel=1e-3)


def test_buffer_use_shows_only_heights_that_kernels_hold(vector):
    (area,) = vector.plot_buffer_use(ax=new_axes()).patches
    capacity_bytes = vector.product.vector.unified_buffer_bytes
    runs = [run for call in vector.calls for run in call.kernels]
    held = {100 * run.buffer_bytes.get("ub", 0) / capacity_bytes for run in runs}
    assert set(area.get_data().values) == held | {0}


def test_the_timeline_zooms_and_says_when_it_is_a_sample(vector, sampled):
    ax = vector.plot_timeline("aclnnAdd", ["vector3"], new_axes())
    assert ax.get_xlim() == pytest.approx((vector.calls[1].start_us, vector.calls[1].end_us))
    assert ax.get_yticklabels()[-1].get_text() == "vector3 MTE3"
    assert "sample" not in words(ax)
    said = words(sampled.plot_timeline(-1, ax=new_axes()))
    assert "sample" in said and "skipped" in said


@pytest.mark.parametrize(
    "bad",
    [
        {"call": 2},
        {"call": "Add"},
        {"cores": "cube0"},
        {"cores": 0},
        {"by": "op"},
        {"by": "stream", "cores": 1},
    ],
)
def test_a_wrong_call_or_core_is_refused(vector, bad):
    with pytest.raises(NpusimError):
        vector.plot_timeline(**bad, ax=new_axes())


def test_a_long_run_is_drawn_by_stream_with_the_time_of_each(streams):
    ax = streams.plot_timeline(ax=new_axes())
    rows = [label.get_text().partition("\n")[0] for label in ax.get_yticklabels()]
    assert rows == ["region", "host", "stream 0", "stream 1"]
    assert "step 2" in words(ax)
    layers = (patch.get_data() for patch in ax.patches if hasattr(patch, "get_data"))
    _, *areas_us = (((top - base) * np.diff(edges)).sum() for top, edges, base in layers)
    calls = streams.queued
    assert sum(areas_us) == pytest.approx(sum(c.end_us - c.start_us + c.peers_us for c in calls))


def test_folded_cores_and_skipped_iterations_look_as_they_do_in_a_full_run():
    def opacity(**options):
        device = Device("a2", timing_only=True, overrides={"vector.cores": 4}, **options)
        device.call("aclnnAdds", device.empty([1 << 23], "float16"), 1.0)
        ax = device.trace.plot_timeline(cores="all", ax=new_axes())
        rows = len(ax.get_yticklabels())
        # For each pipe of each core, how busy each fifth of the run looks.
        pixels = np.asarray(ax.images[0].get_array())[..., 3] / 255
        return pixels.reshape(rows, -1, 5, pixels.shape[1] // 5).mean(axis=(1, 3)), words(ax)

    (sample, said), (full, _) = opacity(), opacity(shortcuts=False)
    assert "skipped" in said and full[-4:].max() > 0.5
    np.testing.assert_allclose(sample, full, atol=0.06)


def test_names_stay_text(vector):
    product = load_product("a2").model_copy(update={"name": AWKWARD})
    trace = Trace(product, False, [replace(vector.calls[0], op=AWKWARD, notes=(AWKWARD,))])
    for page in (trace._repr_html_(), product._repr_html_()):
        assert "<script>" not in page and "&lt;script&gt;" in page
    figure = Figure(figsize=(9, 12), dpi=30)
    for name, ax in zip(PLOTS, figure.subplots(len(PLOTS)), strict=True):
        getattr(trace, f"plot_{name}")(ax=ax)
    # Read as mathtext, the name would raise here.
    figure.savefig(io.BytesIO(), format="png")
