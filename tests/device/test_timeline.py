"""The host, streams and events. Expected times are sums by hand of the calls' own durations."""

import pytest

import npusim
from npusim.base.errors import HazardWarning

HOST = {"host": {"dispatch": "10 us", "graph": "15 us", "kernel": "4 us"}}


@pytest.fixture
def device():
    return npusim.Device("a2", overrides=HOST, timing_only=True)


def tiny(device, x=None):
    return device.call("aclnnMuls", x or device.empty([16], "float16"), 2.0)


def matmul(device, side=4096):
    a = device.empty([side, side], "float16")
    return device.call("aclnnMatmul", a, a)


def test_tiny_ops_take_the_hosts_time(device):
    for _ in range(100):
        tiny(device)
    elapsed = device.trace.elapsed
    assert elapsed.time_us == pytest.approx(1000 + device.last_call.duration_us)
    assert (elapsed.limit, elapsed.host_us) == ("host", pytest.approx(1000))
    assert elapsed.device_us == pytest.approx(device.trace.total_us)
    assert elapsed.low_us < 600 and elapsed.high_us > 1900


def test_the_host_runs_ahead_of_large_ops_until_it_must_wait(device):
    for _ in range(5):
        matmul(device)
    assert device.timeline.host.now_us == 50
    assert device.trace.elapsed_us == pytest.approx(10 + device.trace.total_us)
    assert device.trace.elapsed.limit == "device"
    device.synchronize()
    tiny(device)
    assert device.trace.elapsed_us == pytest.approx(20 + device.trace.total_us)


def test_the_dispatch_is_the_measured_launch_interval():
    """The median of the `host` rows of the shared kernels.csv is 6.7 us."""
    device = npusim.Device("910b4", timing_only=True)
    for _ in range(200):
        tiny(device)
    assert device.trace.elapsed_us / 200 == pytest.approx(6.7, rel=0.05)


def test_a_graph_pays_the_host_once(device):
    with device.rehearsing():
        tiny(device)
    assert not device.trace.calls
    with device.as_graph():
        for _ in range(50):
            tiny(device)
    assert device.trace.elapsed_us == pytest.approx(15 + device.trace.total_us)
    assert device.trace.on("a2", HOST).elapsed_us == pytest.approx(device.trace.elapsed_us)


def test_streams_that_want_the_same_cores_take_turns(device):
    matmul(device)
    with device.on_stream(device.timeline.new_stream()):
        matmul(device)
    assert device.trace.elapsed_us == pytest.approx(10 + device.trace.total_us)


def test_the_cube_overlaps_a_collective_and_the_host_link(device):
    matmul(device, 8192)
    for op, extra in (("HcclAllReduce", [8]), ("MemcpyHostToDevice", [])):
        with device.on_stream(device.timeline.new_stream()):
            device.call(op, device.empty([1 << 24], "float16"), *extra)
    product, *others = device.trace.calls
    assert device.trace.elapsed_us == pytest.approx(10 + product.duration_us)
    assert [call.start_us for call in others] == [20, 30]
    assert device.trace.total_us > 1.3 * product.duration_us


def test_streams_on_different_cores_still_share_hbm(device):
    row, weights = (device.empty([n, 32768], "float16") for n in (16, 32768))
    device.call("aclnnMatmul", row, weights)
    with device.on_stream(device.timeline.new_stream()):
        device.call("aclnnInplaceAdds", device.empty([1 << 29], "float16"), 1.0)
    least_us = sum(k.loads_us["hbm"] for call in device.trace.calls for k in call.kernels)
    assert least_us <= device.trace.elapsed_us <= 10 + device.trace.total_us
    assert device.last_call.slowed_us > 0


def test_a_wait_orders_two_streams_in_a_stored_trace_too(device, tmp_path):
    y, side = matmul(device), device.timeline.new_stream()
    device.timeline.wait(side, device.timeline.mark(0))
    with device.on_stream(side), npusim.region("side"):
        tiny(device, y)
    device.synchronize(side)
    tiny(device)
    first, second, third = device.trace.calls
    assert (second.start_us, third.start_us) == (first.end_us, second.end_us + 10)
    assert not device.trace.hazards
    device.trace.save(tmp_path / "run.trace")
    again = npusim.load_trace(tmp_path / "run.trace").on("a2", HOST)
    assert again.summary() == device.trace.summary() | {"evidence": again.product.evidence}


@pytest.mark.parametrize(
    ("use", "kind"),
    [
        (lambda device, x, y: device.call("aclnnMuls", y, 2.0), "read-after-write"),
        (lambda device, x, y: device.call("aclnnInplaceZero", x), "write-after-read"),
        (lambda device, x, y: device.call("aclnnInplaceZero", y), "write-after-write"),
    ],
)
def test_a_tensor_on_another_stream_is_a_hazard_whatever_the_timing(device, use, kind):
    x = device.empty([16], "float16")
    y = tiny(device, x)
    assert device.last_call.end_us < 20, "it has ended before the next call starts"
    with device.on_stream(1), pytest.warns(HazardWarning, match="wait_stream"):
        use(device, x, y)
    assert [(found["call"], found["kind"]) for found in device.trace.hazards] == [(1, kind)]


def test_shared_reads_other_rows_and_reused_memory_are_no_hazard(device):
    x = device.empty([2, 16], "float16")
    shared = device.empty([16], "float16")
    device.call("aclnnInplaceAdd", x.select(0, 0), shared)
    device.free(freed := tiny(device))
    with device.on_stream(1):
        assert tiny(device, shared).address == freed.address
        device.call("aclnnInplaceAdd", x.select(0, 1), shared)
    assert not device.trace.hazards


def test_regions_select_calls_and_their_own_elapsed_time(device):
    matmul(device)
    for step in range(2):
        with npusim.region("decode"), npusim.region(f"step {step}"):
            matmul(device)
        matmul(device, 2048)
    select, calls = device.trace.select, device.trace.calls
    assert select(region="decode").calls == select(region="step *").calls == calls[1::2]
    assert select(region="decode/step 1", op="aclnnMat*").calls == [calls[3]]
    assert select(region="").calls == calls[::2]
    assert not select(region="deco").calls
    assert select(region="decode").elapsed_us == pytest.approx(select("decode").total_us)
