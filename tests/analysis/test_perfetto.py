import json
from collections import defaultdict
from itertools import pairwise

import pytest

from npusim import Device, Tiling, region
from npusim.analysis import perfetto
from npusim.analysis.perfetto import write_perfetto


def exported(trace, folder):
    write_perfetto(trace, folder / "t.json")
    return json.loads((folder / "t.json").read_text())


@pytest.mark.parametrize("timing_only", [False, True])
def test_every_instruction_is_a_slice_and_none_overlap(tmp_path, timing_only):
    device = Device(timing_only=timing_only)
    x = device.empty([1_000_003], "float32")
    for _ in range(3):
        device.call("aclnnInplaceAdds", x, 2.0)
    document = exported(device.trace, tmp_path)
    tracks = defaultdict(list)
    for event in document["traceEvents"]:
        if event["ph"] == "X":
            tracks[event["cat"], event["pid"], event["tid"]].append((event["ts"], event["dur"]))
    for slices in tracks.values():
        assert all(ts >= 0 and dur >= 0 for ts, dur in slices)
        for (ts, dur), (next_ts, _) in pairwise(slices):
            assert ts + dur <= next_ts
            assert round(ts * 1000) + round(dur * 1000) <= round(next_ts * 1000)
    sizes = [len(slices) for (kind, *_), slices in tracks.items() if kind == "instruction"]
    assert sorted(sizes) == sorted(
        device.trace.instructions.groupby(["core", "pipe"], observed=True).size()
    )
    assert tracks["host", 1, 1][0][0] == 0
    assert sum(tracks["call", 1, 2][-1]) == pytest.approx(device.trace.elapsed_us, abs=1e-3)
    assert document["otherData"]["sampled"] is timing_only


def slices_by_track(document):
    events = document["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            found[names[event["tid"]]].append(event)
    return found


def test_the_host_and_each_stream_have_tracks_with_copies_and_waits(tmp_path):
    device = Device(timing_only=True)
    x, y = (device.empty([1 << 24], "float32") for _ in range(2))
    side = device.timeline.new_stream()
    with region("work"):
        device.call("aclnnInplaceAdds", x, 2.0, tiling=Tiling(cores=24))
    with device.on_stream(side):
        device.call("aclnnInplaceAdds", y, 2.0)
        device.timeline.hold(side, device.timeline.ready_us(side) + 30)
        device.call("HcclAllReduce", y, 2, out=y)
    device.synchronize()
    device.call("aclrtMemcpy", None, x)
    found = slices_by_track(exported(device.trace, tmp_path))
    names = {track: [event["name"] for event in events] for track, events in found.items()}
    assert names["host"][2:] == ["HcclAllReduce", "waiting", "aclrtMemcpy"]
    assert names["stream 0 regions"] == ["work"]
    assert names["stream 0 calls"] == ["aclnnInplaceAdds", "aclrtMemcpy"]
    beside, wait, _ = found["stream 1 calls"]
    assert (wait["name"], wait["dur"]) == ("waiting for other ranks", pytest.approx(30, abs=2e-3))
    slowed = device.trace.calls[1]
    assert slowed.slowed_us > 0
    assert beside["ts"] + beside["dur"] == pytest.approx(slowed.end_us, abs=2e-3)
    last_us = max(event["ts"] + event["dur"] for event in found["MTE3"])
    assert last_us == pytest.approx(slowed.end_us, rel=0.02)


def test_a_long_run_has_the_instructions_of_equal_launches_once(tmp_path, monkeypatch):
    monkeypatch.setattr(perfetto, "_MOST_INSTRUCTIONS", 1)
    device = Device(timing_only=True)
    x = device.empty([64], "float32")
    device.warm(x)
    for _ in range(4):
        device.call("aclnnInplaceAdds", x, 2.0)
    document = exported(device.trace, tmp_path)
    found = slices_by_track(document)
    assert len(found["V"]) == len({call.kernels[0] for call in device.trace.calls}) < 4
    assert len(found["stream 0 kernels"]) == 4
    assert "only the first" in document["otherData"]["instructions"]


def test_an_empty_trace_is_valid_json(tmp_path):
    assert {e["ph"] for e in exported(Device().trace, tmp_path)["traceEvents"]} == {"M"}
