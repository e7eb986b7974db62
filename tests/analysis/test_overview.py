"""Set-up, roll-ups, the limit and what would help, against times worked out by hand."""

from dataclasses import replace
from pathlib import Path

import pytest

from npusim import Device, load_product, load_trace, region
from npusim.analysis.overview import Overview, time_parts_us
from npusim.analysis.suggestions import suggest_for_run
from npusim.base.units import format_time
from npusim.cli.time_table import print_time_spent
from npusim.trace import Trace

HOST = {"host": {"dispatch": "20 us", "model_dispatch": "20 us", "graph": "15 us"}}


@pytest.fixture(scope="module")
def made():
    """Makes a trace of calls of 10 us each, end to end unless their fields say otherwise."""
    device = Device(timing_only=True)
    device.call("aclnnAdds", device.empty([64], "float16"), 1.0)
    (call,) = device.trace.calls

    def one(number, op="aclnnAdd", us=10.0, kernel=(), **fields):
        run = replace(call.kernels[0], duration_us=us, **dict(kernel))
        placed = {"start_us": 10.0 * number, "issued_us": 10.0 * number, "host_us": 0.0}
        return replace(
            call, op=op, number=number, kernels=(run,), **{"notes": ()} | placed | fields
        )

    return lambda *calls: Trace(device.product, True, [one(n, **c) for n, c in enumerate(calls)])


UPLOAD, DRAW, ADD = {"op": "MemcpyHostToDevice"}, {"op": "aten.normal_"}, {}
LAYER, PRODUCT = {"module": "Net.fc"}, {"kernel": {"cube_flops": 1}}


@pytest.mark.parametrize(
    ("calls", "setup"),
    [
        ([UPLOAD, DRAW, ADD, UPLOAD], [0, 1]),
        ([UPLOAD, ADD, DRAW, LAYER, UPLOAD], [0, 1, 2]),
        ([UPLOAD, PRODUCT, LAYER], [0]),
        ([UPLOAD, DRAW], []),
        ([UPLOAD | {"region": "load"}, UPLOAD, ADD], []),
        ([LAYER | {"region": "setup/warm"}, UPLOAD, LAYER, ADD | {"region": "setup"}], [0, 1, 3]),
    ],
)
def test_what_is_setup(made, calls, setup):
    trace = made(*calls)
    work = trace.select(setup=False)
    assert [call.number for call in trace.select(setup=True).calls] == setup
    assert work.total_us == 10 * (len(calls) - len(setup))
    assert not work.select(setup=True).calls


def test_setup_is_shown_apart_and_is_not_explained(made, capsys):
    trace = made(
        UPLOAD | {"us": 5000.0}, {"start_us": 5000.0, "issued_us": 5000.0, "arguments": None}
    )
    print_time_spent(trace)
    answer, _, tables = capsys.readouterr().err.partition("MemcpyHostToDevice")
    assert "Elapsed:     10.0 us" in answer and "5.00 ms more in 1 call" in answer
    assert "Memcpy" not in tables
    assert trace.explain().call == 1
    summary = trace.summary()
    assert (summary["total_us"], summary["elapsed_us"]) == (5010, 5010)
    assert (summary["setup"]["elapsed_us"], summary["after_setup"]["elapsed_us"]) == (5000, 10)


def test_layers_roll_up_only_when_asked(made):
    paths = [f"Net.layers.{n}.{part}" for n in range(12) for part in ("mlp", "mlp.up", "attn")]
    trace = made(*({"module": path} for path in [*paths, "Net.head", ""]))
    assert set(trace.time_by_module().index) == {*paths, "Net.head", "(no module)"}
    assert list(trace.time_by_module(roll_up=True)["time_us"].items()) == [
        ("Net", 370),
        ("Net.layers.*", 360),
        ("Net.layers.*.mlp", 240),
        ("Net.layers.*.mlp.up", 120),
        ("Net.layers.*.attn", 120),
        ("Net.head", 10),
        ("(no module)", 10),
    ]


def test_regions_hold_their_parts_and_many_steps_roll_up(made):
    trace = made(*({"region": f"step {n}/{part}"} for n in range(6) for part in "abb"))
    found = trace.time_by_region()["elapsed_us"]
    assert list(found.items())[:3] == [("step 0", 30), ("step 0/a", 10), ("step 0/b", 20)]
    rows = [(row[0].strip(), row[2]) for row in Overview(trace).regions().rows]
    assert rows == [("step *", "180 µs"), ("a", "60.0 µs"), ("b", "120 µs")]
    assert list(trace.kernels["region"]) == list(trace.ops["region"])


def test_overlapping_time_counts_once(made):
    reduce = {"op": "HcclAllReduce", "kernel": {"unit": "link", "bound": "interconnect"}}
    trace = made(
        ADD,
        reduce | {"stream": 1, "start_us": 5.0, "us": 45.0},
        reduce | {"stream": 1, "start_us": 57.0, "us": 5.0, "peers_us": 7.0},
        {"start_us": 70.0, "us": 2.0, "slowed_us": 1.0},
    )
    parts_us = {"kernels": 13, "collectives": 45, "copies": 0, "ranks": 7, "host": 8}
    assert time_parts_us(trace) == parts_us
    answer = Overview(trace).answer()
    assert "62% of the time in collectives" in answer["Limit"]
    assert answer["Collectives"].startswith("50.0 µs, 10% hidden behind kernels, and 7.00 µs")
    assert trace.kernels["end_us"].tolist() == trace.ops["end_us"].tolist() == [10, 50, 62, 73]


def test_notes_are_those_on_most_of_the_time(made):
    times_us = {"a": 30.0, "b": 1.0, "c": 69.0}
    trace = made(*({"us": us, "notes": (note,), "host_us": 0.1} for note, us in times_us.items()))
    assert Overview(trace).notes("more") == [
        "69% of device time, in aclnnAdd: c",
        "30% of device time, in aclnnAdd: a",
        "more",
    ]


def test_a_graph_helps_a_run_that_the_host_limits():
    device = Device(overrides=HOST, timing_only=True)
    x = device.empty([64], "float16")
    for _ in range(2):
        with region("token"):
            for _ in range(20):
                device.call("aclnnInplaceAdds", x, 1.0)
        device.synchronize()
    assert Overview(device.trace).answer()["Limit"].startswith("the host. It takes 800 µs")
    graph, host = suggest_for_run(device.trace)
    assert host.gain == pytest.approx(0.5, abs=0.01)
    assert graph.duration_us == pytest.approx(2 * 15 + device.trace.total_us)


def test_the_host_is_the_limit_if_the_device_keeps_catching_up(made):
    # The host takes 10 us a call. Of every four, one takes 31 us and holds up the three after it.
    starts_us, times_us = [10, 41, 42, 43], [31.0, 1.0, 1.0, 1.0]
    calls = [
        {"host_us": 10.0, "start_us": 40.0 * turn + start_us, "us": us}
        for turn in range(10)
        for start_us, us in zip(starts_us, times_us, strict=True)
    ]
    assert made(*calls).elapsed.limit == "host"


@pytest.mark.parametrize(
    ("op", "argument", "field"),
    [("HcclAllReduce", 8, "interconnect.server.bandwidth"), ("aclnnAdds", 1.0, "hbm.bandwidth")],
)
def test_what_helps_a_run_is_what_a_run_with_that_change_gives(op, argument, field):
    def run(overrides=()):
        device = Device(overrides=overrides, timing_only=True)
        device.call(op, device.empty([1 << 27], "float16"), argument)
        return device.trace

    best = suggest_for_run(run())[0]
    assert field in best.overrides
    assert best.duration_us == pytest.approx(run(best.overrides).elapsed_us)


def test_a_trace_without_the_hosts_time_says_so_and_still_gets_advice():
    trace = load_trace(Path(__file__).parents[2] / "traces" / "elementwise-v1.trace")
    assert "no time of the host" in Overview(trace).notes()[0]
    assert any("launch.base" in found.overrides for found in suggest_for_run(trace))


@pytest.mark.parametrize(
    ("times_us", "text"),
    [
        ([0], "0 µs"),
        ([3.214], "3.21 µs"),
        ([99.96], "100 µs"),
        ([999.6], "1.00 ms"),
        ([54321], "54.3 ms"),
        ([4e9], "4,000 s"),
        ([700, 2800], "700 to 2,800 µs"),
    ],
)
def test_a_time_takes_the_unit_that_suits_it(times_us, text):
    assert format_time(*times_us) == text


def test_a_product_goes_by_its_line():
    assert str(load_product("a3")) == "Atlas A3, one die of two (910_9382)"
