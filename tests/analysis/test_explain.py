from dataclasses import replace

import pytest

import npusim
from npusim import Tiling
from npusim.analysis.explain import explain
from npusim.base.errors import InputError


def add(device, tiling, elements=1 << 25):
    x, y = (device.empty([elements], "float32") for _ in range(2))
    device.call("aclnnAdd", x, y, 1.0, tiling=tiling)


def matmul(device, tiling):
    a, b = (device.empty([2048, 2048], "float32") for _ in range(2))
    device.warm(a)
    device.warm(b)
    device.call("aclnnMatmul", a, b, tiling=tiling)


def tiny(device, tiling):
    add(device, tiling, 8)


def chained(device, tiling):
    x = device.empty([1 << 22], "float32")
    y = device.call("aclnnAdds", x, 1.0, 1.0)
    for _ in range(3):
        tiny(device, None)
    device.call("aclnnAdd", x, y, 1.0, tiling=tiling or Tiling(tile_elements=256, buffers=1))


def run(work, overrides=(), tiling=None):
    device = npusim.Device("910b2", overrides=overrides, timing_only=True)
    work(device, tiling)
    return device.trace


@pytest.mark.parametrize(
    ("work", "causes", "change"),
    [
        (add, ["hbm"], "hbm.bandwidth"),
        (matmul, ["cube"], "cube.cores"),
        (tiny, ["launch"], "launch.base"),
        (chained, ["latency", "dma"], "buffers=2"),
    ],
)
def test_the_cause_is_named_and_each_gain_is_what_a_run_gives(work, causes, change):
    trace = run(work)
    found = explain(trace, -1)
    assert found.cause in causes
    assert sum(found.path_us.values()) == pytest.approx(trace.calls[-1].duration_us)
    assert any(change in suggestion.change for suggestion in found.suggestions)
    for suggestion in found.suggestions:
        actual_us = run(work, suggestion.overrides, suggestion.tiling).calls[-1].duration_us
        assert suggestion.duration_us == pytest.approx(actual_us)
        assert suggestion.gain == pytest.approx(1 - actual_us / found.duration_us)
        assert suggestion.gain > 0


def test_a_collective_is_bound_by_the_links_and_its_wait_is_told():
    def work(device, _):
        device.timeline.hold(0, 2000)
        device.call("HcclAllReduce", device.empty([1 << 26], "float16"), 8)

    found = explain(run(work))
    assert found.cause == "interconnect" and "for other ranks" in found.text
    (links,) = found.suggestions
    assert links.duration_us == pytest.approx(run(work, links.overrides).total_us)
    assert 0.4 < links.gain < 0.5


def test_unaligned_rows_are_pointed_out():
    def cut(first, length):
        def work(device, _):
            rows = device.empty([65536, 1024], "float32").narrow(1, first, length)
            device.call("aclnnAdds", rows, 1.0, 1.0)

        return explain(run(work))

    assert "Align" in cut(3, 128).text
    assert "Align" not in cut(0, 128).text


def test_an_own_kernel_gets_its_lines_and_no_gain_and_its_name_stays_text():
    trace = run(add)
    kernel = trace.calls[0].kernels[0]
    labels = tuple((name, f"mine.py:{name}") for name, _ in kernel.labels)
    kernels = (replace(kernel, labels=labels),)
    trace.calls[0] = replace(trace.calls[0], op="<script>", arguments=None, kernels=kernels)
    found = explain(trace, "<script>")
    assert not found.suggestions
    assert "No gain is simulated" in str(found)
    assert "mine.py:gm_to_ub" in found.text
    assert "<script>" not in found._repr_html_()
    assert "&lt;script&gt;" in found._repr_html_()


@pytest.mark.parametrize("call", [1, -2, 0.5, "aclnnMul"])
def test_a_call_that_is_not_there_is_refused(call):
    with pytest.raises(InputError, match="has no call"):
        explain(run(tiny), call)


def test_an_empty_trace_is_refused():
    with pytest.raises(InputError, match="no calls"):
        explain(npusim.Device().trace)
