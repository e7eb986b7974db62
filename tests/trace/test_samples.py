from pathlib import Path

import pytest

import npusim

SAMPLES = sorted((Path(__file__).parents[2] / "traces").glob("*.trace"))


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_every_sample_opens_whole(path):
    trace = npusim.load_trace(path)
    assert trace.ops["duration_us"].sum() == pytest.approx(trace.total_us)
    assert 0 < trace.instructions["end_us"].max() <= max(call.end_us for call in trace.calls)
