"""Advice for a user's own kernel, against what the edited kernel gives."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import npusim
from npusim.analysis.tuning import simulation
from npusim.analysis.tuning.rolling import Repeat, rolled
from npusim.base.dtypes import FLOAT32
from npusim.base.tensor import Space
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pytorch import torch_npu  # noqa: F401
from npusim.program import BlockGroup, BufferAllocator, Compute, Copy, Loop, Program, Ring, Step
from npusim.program.pipes import MTE2, MTE3, V
from tests import tunable_kernels
from tests.tunable_kernels import (
    F32,
    Case,
    Floats,
    exponentials,
    matmul,
    row_peaks,
    swish,
    with_barriers,
    with_locks,
    zeros,
)

TRACES = Path(__file__).parents[2] / "traces"
SERIAL = Case(exponentials, (512, 1024), (2, 1024), (1,), 16)
FAULTY = {
    "buffers": [
        Case(exponentials, (1024, 4096), (2, 4096), (1,), 64),
        Case(swish, (2048, 1024), (4, 1024), (1, 1), 64),
        Case(row_peaks, (512, 8192), (8, 1024), (1, 1, 1), 64, 1),
        Case(matmul, (2048, 2048, 128), (128, 128, 128), (2, 2, 1, 1, 1), 32, 2),
    ],
    "cores": [
        Case(exponentials, (1000, 2048), (4, 2048), (3,), 12),
        Case(exponentials, (64, 4096), (8, 4096), (1,), 8),
        Case(exponentials, (1024, 1024), (2, 1024), (2,), 512),
        Case(swish, (1024, 1024), (2, 1024), (2, 2), 8),
        Case(row_peaks, (1024, 4096), (8, 1024), (2, 1, 2), 16, 1),
        Case(matmul, (1024, 1024, 512), (128, 128, 128), (2, 2, 2, 2, 2), 8, 2),
    ],
    "tiles": [
        Case(exponentials, (8192, 128), (1, 128), (2,), 64),
        Case(swish, (16384, 64), (1, 64), (2, 2), 64),
        Case(row_peaks, (512, 2048), (4, 32), (2, 1, 2), 64, 1),
        Case(matmul, (512, 512, 1024), (64, 64, 16), (2, 2, 2, 2, 2), 32, 2),
    ],
    "rows": [Case(exponentials, (1024, 1024), (256, 8), (2,), 64, 1)],
}


def name(value):
    return f"{value.make.__name__}{value.tile}" if isinstance(value, Case) else None


def assert_gain(suggestion, trace, edited):
    assert suggestion.gain == pytest.approx(1 - edited.run().total_us / trace.total_us, rel=0.15)


def line_of(source):
    file, _, line = source.rpartition(":")
    assert file == tunable_kernels.__file__
    return Path(file).read_text().splitlines()[int(line) - 1]


@pytest.mark.parametrize(
    ("kind", "case"), [(kind, case) for kind, cases in FAULTY.items() for case in cases], ids=name
)
def test_the_right_change_comes_first_and_each_gain_is_the_edited_kernels(kind, case):
    trace = case.run()
    found = trace.explain()
    assert found.suggestions[0].kind == kind
    times_us = [each.duration_us for each in found.suggestions]
    assert times_us == sorted(times_us)
    for suggestion in filter(None, (*found.suggestions, found.together)):
        assert_gain(suggestion, trace, case.edited(trace, suggestion.settings))
    call = {"buffers": "make_tile_group", "cores": "kernel[None"}.get(kind, "pl.load")
    assert call in line_of(found.suggestions[0].sources[0])


def test_only_the_group_that_forces_the_turns_is_named():
    first = FAULTY["buffers"][2].run().explain().suggestions[0]
    assert [line_of(source).split()[0] for source in first.sources] == ["ins"]
    assert first.description.startswith("MTE2 and V take turns")


def test_barriers_are_named_and_their_gain_is_that_of_locks():
    case = Case(with_barriers, (2048, 1024), (4, 1024), (1, 1), 64)
    trace = case.run()
    found = {each.kind: each for each in trace.explain().suggestions}
    assert "bar_all" in line_of(*found["sync"].sources)
    for suggestion in (found["sync"], found["buffers"]):
        edited = replace(case, make=with_locks).edited(trace, suggestion.settings)
        assert_gain(suggestion, trace, edited)


def test_misaligned_rows_are_named_and_their_gain_is_that_of_padding():
    case = Case(exponentials, (1024, 1025), (256, 16), (4,), 64)
    trace = case.run()
    (found,) = [each for each in trace.explain().suggestions if each.kind == "alignment"]
    assert ["pl.load" in line_of(source) for source in found.sources] == [True, False]
    padded = replace(case, shape=(1024, 1032))
    assert_gain(found, trace, padded)
    assert "aligned" not in str(padded.run().explain())


@pytest.mark.parametrize(
    "case",
    [
        Case(exponentials, (2048, 4096), (4, 4096), (3,), 64),
        Case(swish, (4096, 1024), (8, 1024), (2, 2), 64),
        Case(row_peaks, (1024, 8192), (8, 2048), (3, 1, 2), 64, 1),
        Case(matmul, (2048, 2048, 1024), (256, 256, 64), (2, 2, 2, 2, 1), 32, 2),
    ],
    ids=name,
)
def test_a_tuned_kernel_gets_no_advice(case):
    found = case.run().explain()
    assert (found.suggestions, found.together, found.steady_us) == ((), None, None)
    assert not any(word in found.text for word in ("turns", "idle", "buffer", "every core"))


def test_tiles_that_would_not_fit_are_halved_or_not_advised():
    # Two tiles of 128 KiB are more than UB holds.
    case = Case(exponentials, (2048, 4096), (8, 4096), (1,), 64)
    trace = case.run()
    (first,) = trace.explain().suggestions
    assert first.settings["tile_factor"] == 0.5
    assert_gain(first, trace, case.edited(trace, first.settings))
    # A row that is summed cannot be cut.
    found = Case(row_peaks, (512, 16384), (8, 4096), (1, 1, 1), 64, 1).run().explain()
    assert not found.suggestions
    assert "of UB, which holds 248 KiB" in found.text


def running_sum(case):
    @pl.jit()
    def kernel(x: Floats, y: Floats):
        kind = pl.TileType([1, 1024], F32)
        rows = pl.make_tile_group(kind, 0, [0, 1])
        total = pl.make_tile_group(kind, 8192, [2]).current()
        with pl.section_vector():
            pl.expands(total, 0.0)
            for row in pl.range(0, 64):
                tile = rows.next()
                pl.load(tile, x, [row, 0])
                pl.add(total, total, tile)
                pl.store(y, total, [row, 0])

    return kernel, (zeros(64, 1024), zeros(64, 1024))


def test_a_loop_that_carries_a_tile_is_not_shared_among_cores():
    found = Case(running_sum, (), (), (), 1).run().explain()
    assert "63 of the 64 vector cores idle. No loop of independent results" in found.text
    assert "cores" not in [each.kind for each in found.suggestions]


@pytest.mark.parametrize("options", [{}, {"timing_only": False}, {"shortcuts": False}], ids=str)
def test_every_kind_of_run_gives_the_same_advice_once_stored(options, tmp_path):
    expected = SERIAL.run().explain()
    SERIAL.run(**options).save(tmp_path / "kernel.trace")
    found = npusim.load_trace(tmp_path / "kernel.trace").explain()
    assert found.together.settings == expected.together.settings
    for own, other in zip(found.suggestions, expected.suggestions, strict=True):
        assert (own.settings, own.gain) == (other.settings, pytest.approx(other.gain, abs=0.01))


def test_the_stored_sample_gets_buffers_then_cores_then_both():
    trace = npusim.load_trace(TRACES / "serial-v2.trace")
    found = trace.explain()
    assert trace.calls[0].kernels[0].sampled
    assert [each.kind for each in found.suggestions[:2]] == ["buffers", "cores"]
    assert found.together.settings == {"blocks": 64, "depths": {"serial_kernel.py:17": 3}}
    assert "fewer instructions" not in str(found)
    assert "The changes together" in found._repr_html_()


def test_a_trace_of_version_1_gets_what_its_rows_show():
    found = npusim.load_trace(TRACES / "tile-v1.trace").explain("square")
    assert "62 of the 64 vector cores idle" in found.text
    assert "No gain is simulated, as the trace holds no outline" in found.text


def explained_with(trace, **fields):
    (run,) = trace.calls[0].kernels
    trace.calls[0] = replace(trace.calls[0], kernels=(replace(run, **fields),))
    found = trace.explain()
    assert not found.suggestions
    return found.text


def test_without_an_outline_the_rows_still_show_turns_and_small_transfers():
    text = explained_with(SERIAL.run(), outline=None)
    assert "MTE2, V and MTE3 take turns" in text
    assert "larger tiles" not in text.splitlines()[-2]
    assert "move at most 512 B each" in explained_with(FAULTY["tiles"][0].run(), outline=None)
    assert "turns" not in explained_with(FAULTY["cores"][0].run(), outline=None)


def test_no_gain_is_given_if_the_rebuilt_kernel_takes_another_time():
    trace = SERIAL.run()
    assert "when rebuilt" in explained_with(trace, duration_us=1.2 * trace.total_us)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ops": ()}, "damaged"),
        ({"blocks": ((1 << 40, ((0,),)),)}, "damaged"),
        ({"operand_bytes": ()}, "damaged"),
        ({"loops": ((1 << 40, (0,)),) * 9}, "more than 1,000,000 instructions"),
    ],
)
def test_a_bad_outline_gives_no_gain(fields, cause):
    trace = SERIAL.run()
    outline = trace.calls[0].kernels[0].outline._replace(**fields)
    assert cause in explained_with(trace, outline=outline)


def test_the_search_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(simulation, "_MOST_INSTRUCTIONS", 300)
    assert "Not every change was tried" in SERIAL.run().explain().text


def test_dirty_data_in_l2_is_told_with_the_time_of_a_repeat():
    def on_device(case):
        tensors = (torch.empty(case.shape, device="npu") for _ in range(2))
        return with_locks(case)[0], tuple(tensors)

    case = Case(on_device, (1024, 2048), (4, 2048), (2, 2), 64)
    trace = case.run(launches=3, overrides={"l2.size": "12 MiB"})
    first, last = trace.explain(0), trace.explain(2)
    assert last.duration_us > 1.15 * first.duration_us
    assert first.steady_us == pytest.approx(last.duration_us, rel=0.05)
    assert "of dirty data in L2" in first.text
    assert last.steady_us is None
    # Where L2 holds it all, nothing is written back.
    assert case.run().explain().steady_us is None


def ring_program(device, depth):
    """A program of no language, with buffers and flags of its own."""
    x, y = (device.empty([64, 16, 2048], "float32") for _ in range(2))
    buffers = BufferAllocator()
    buffer = buffers.add("mine.py:3", Space.UB, FLOAT32, 2048, depth)

    def stream(block):
        loaded, done = Ring("tile", depth, MTE2, V), Ring("tile", depth, V, MTE3)
        stored = Ring("tile", depth, MTE2, MTE3)

        def body(n):
            tile = buffer.tile((2048,), n % depth)
            yield stored.acquire
            yield Copy(tile, x.select(0, block).select(0, n), source="mine.py:4")
            yield from (loaded.publish, loaded.receive)
            yield Compute("exp", None, (tile,), (tile,), (Step("exp", FLOAT32, 2048, 8),))
            yield from (done.publish, done.receive)
            yield Copy(y.select(0, block).select(0, n), tile, source="mine.py:6")
            yield stored.release

        yield from stored.open()
        yield Loop(16, body)

    return Program("mine", "vector", [BlockGroup(range(64), stream)], [x], [y], buffers.buffers, 0)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_program_of_any_front_end_gets_advice(depth):
    def run(depth):
        device = npusim.Device("950", timing_only=True)
        device.launch(ring_program(device, depth))
        return device.trace

    trace = run(depth)
    (found,) = [each for each in trace.explain().suggestions if each.kind == "buffers"]
    edited = run(found.settings["depths"]["mine.py:3"])
    assert found.gain == pytest.approx(1 - edited.total_us / trace.total_us, rel=0.15)


def unrolled(body):
    return [n for x in body for n in (unrolled(x.body) * x.times if type(x) is Repeat else [x])]


@given(st.lists(st.integers(0, 2), max_size=60))
def test_rolling_keeps_every_instruction(numbers):
    assert unrolled(rolled(numbers, range(3))) == numbers


def test_rolling_finds_nested_loops():
    inner = Repeat(3, ("b", "c"))
    assert rolled([0, 1, 2, 1, 2, 1, 2, 3] * 5, "abcd") == (Repeat(5, ("a", inner, "d")),)
