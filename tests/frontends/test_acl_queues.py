import numpy as np
import pytest

from npusim import acl, load_trace

TO_HOST = acl.ACL_MEMCPY_DEVICE_TO_HOST


def negate(tensor, stream):
    size, executor, _ = acl.aclnnInplaceNegGetWorkspaceSize(tensor)
    assert acl.aclnnInplaceNeg(acl.aclrtMalloc(size + 1)[0], size, executor, stream) == 0


def kinds(device):
    return [hazard["kind"] for hazard in device.trace.hazards]


@pytest.fixture
def streams(device):
    return acl.aclrtCreateStream()[0], acl.aclrtCreateStream()[0]


def test_the_host_must_wait_for_the_stream_that_writes(
    device, streams, create_tensor, copy_out, tmp_path
):
    (address, x), (other, _) = create_tensor([1], [1]), create_tensor([1], [1])
    negate(x, streams[0])
    copy_out(other, 1)
    assert kinds(device) == []
    acl.aclrtSynchronizeStream(streams[1])
    assert copy_out(address, 1) == copy_out(address, 1) == [-1]
    assert kinds(device) == ["read-after-write"]
    acl.aclrtSynchronizeStream(streams[0])
    acl.aclrtFree(address)
    device.trace.save(tmp_path / "run.trace")
    (hazard,) = load_trace(tmp_path / "run.trace").hazards
    assert (hazard["op"], hazard["end_byte"] - hazard["start_byte"]) == ("aclnnInplaceNeg", 4)


def test_memory_in_use_cannot_be_freed(device, create_tensor):
    address, x = create_tensor([1], [1])
    negate(x, None)
    acl.aclrtFree(address)
    assert kinds(device) == ["write-after-write"]


def test_an_event_orders_only_the_work_before_it(device, streams, create_tensor, copy_out):
    (address, x), (_, y) = create_tensor([1], [1]), create_tensor([1], [1])
    start, end = acl.aclrtCreateEvent()[0], acl.aclrtCreateEvent()[0]
    assert acl.aclrtEventElapsedTime(start, end) == (None, 107000)
    acl.aclrtRecordEvent(start, streams[0])
    negate(x, streams[0])
    acl.aclrtRecordEvent(end, streams[0])
    negate(y, streams[0])
    acl.aclrtStreamWaitEvent(streams[1], end)
    negate(x, streams[1])
    acl.aclrtSynchronizeStream(streams[1])
    assert (copy_out(address, 1), kinds(device)) == ([1], [])
    negate(y, streams[1])
    assert kinds(device) == ["write-after-write"]
    expected_ms = (6.7 + device.trace.calls[0].duration_us) / 1000
    assert acl.aclrtEventElapsedTime(start, end) == (pytest.approx(expected_ms), 0)
    assert [acl.aclrtDestroyEvent(each) for each in (end, end, None)] == [0, 107000, 100000]


def test_streams_may_write_views_that_interleave(device, streams, create_tensor):
    address, _ = create_tensor([1] * 8, [8])
    for offset, stream in enumerate(streams):
        negate(acl.aclCreateTensor([4], acl.ACL_FLOAT, [2], offset, 2, [8], address), stream)
    assert kinds(device) == []


def test_a_copy_to_the_host_must_be_waited_for(device, streams, create_tensor):
    address, x = create_tensor([1], [1])
    for stream, waits in zip(streams, (True, False), strict=True):
        assert kinds(device) == []
        negate(x, stream)
        acl.aclrtMemcpyAsync(np.zeros(1, np.float32), 4, address, 4, TO_HOST, stream)
        if waits:
            acl.aclrtSynchronizeStream(stream)
        acl.aclrtDestroyStream(stream)
    assert kinds(device) == ["read-after-write"]


def test_a_copy_takes_link_time_but_no_row(device, streams, tmp_path):
    values, address = np.zeros(25_000_000, np.uint8), acl.aclrtMalloc(25_000_000)[0]
    arguments = address, values.size, values, values.size, acl.ACL_MEMCPY_HOST_TO_DEVICE
    acl.aclrtMemcpy(*arguments)
    # The dispatch, the link's latency, and 25 MB at 25 GB/s.
    assert device.timeline.host.now_us == pytest.approx(6.7 + 10 + 1000)
    acl.aclrtMemcpyAsync(*arguments, streams[0])
    assert device.timeline.host.now_us == pytest.approx(2 * 6.7 + 1010)
    device.trace.save(tmp_path / "run.trace")
    stored = load_trace(tmp_path / "run.trace")
    assert stored.elapsed_us == stored.on("a2").elapsed_us == pytest.approx(2 * 1016.7)
    assert stored.ops.empty
