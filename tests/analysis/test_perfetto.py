import json
from collections import defaultdict
from itertools import pairwise

import pytest

from npusim import Device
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
    calls = tracks["call", 1, 1]
    assert calls[0][0] == 0
    assert sum(calls[-1]) == pytest.approx(device.trace.total_us, abs=1e-3)
    assert document["otherData"]["sampled"] is timing_only


def test_an_empty_trace_is_valid_json(tmp_path):
    assert {e["ph"] for e in exported(Device().trace, tmp_path)["traceEvents"]} == {"M"}
