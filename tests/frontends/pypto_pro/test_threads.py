"""SIMT functions."""

import numpy as np
import pytest

import npusim
from npusim.base.errors import NoDataError
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from tests.tile_snippets import NAMES, Rows, X, defined, launch, tile, twins


@pl.simt.function
def scaled(value: pl.DT_FP32, factor: pl.DT_FP32):
    return value * factor


@pl.simt.function(max_threads=512)
def mirror(out, source, factor: pl.DT_FP32):
    thread = pl.simt.thread_idx()
    row = pl.simt.block_idx().x * pl.simt.block_dim().y + thread.y
    out[row, thread.x] = scaled(source[thread.y, 63 - thread.x], factor)


@pl.jit()
def mirrored(x: Rows, y: Rows):
    with pl.section_vector():
        rows = tile(0)
        pl.load(rows, x, [8 * pl.get_block_idx(), 0])
        pl.simt.launch(mirror, threads=(64, 8), args=(y, rows, 2))


def test_threads_read_a_tile_and_write_a_tensor_and_need_no_data_to_be_timed():
    y, times_us = np.zeros_like(X), []
    for timing_only in (False, True):
        with npusim.Device("950", timing_only=timing_only) as device:
            mirrored[2](X, y)
        assert device.trace.hazards == []
        times_us.append(device.trace.total_us)
    np.testing.assert_array_equal(y, 2 * X[:, ::-1])
    assert times_us[0] == times_us[1]
    assert "rough" in device.trace.calls[0].notes[0]


def entry(text, **options):
    body = defined("out, source", f"i = pl.simt.linear_thread_idx()\n{text}", NAMES)
    return pl.simt.function(**{"max_threads": 64} | options)(body)


START = "pl.simt.launch(f, threads=64, args=(y, x))"


@pytest.mark.parametrize(
    ("body", "kernel", "kind"),
    [
        ("out[0, <<0|i>>] = 1", START, "write-after-write"),
        ("out[0, i] = <<out|source>>[0, 0]", START, "read-after-write"),
        ("out[<<16|15>>, i] = 1", START, "out-of-bounds"),
        (
            "out[0, i] = 1",
            f"{START}\n<<|send(V, MTE2); receive(V, MTE2)>>\npl.load(tile(0), y, [0, 0])",
            "read-after-write",
        ),
    ],
)
def test_a_fault_is_reported_and_its_twin_is_clean(body, kernel, kind):
    faulty, clean = (
        launch(text, f=entry(own))[1].hazards
        for own, text in zip(twins(body), twins(kernel), strict=True)
    )
    assert [hazard["kind"] for hazard in faulty] == [kind]
    assert clean == []


@pytest.mark.parametrize(
    ("function", "kernel", "message"),
    [
        (entry("pass", max_threads=32), START, "1 to max_threads, 32"),
        (entry("pass", max_threads=4096), START, "1 to 2048"),
        (entry("pass", max_threads=None), START, "max_threads="),
        (entry("pass"), "f(y, x)", "start it with pl.simt.launch"),
        (entry("pass"), "pl.simt.thread_idx()", "only in a function"),
        (entry("pl.exp(out, source)"), START, "must be a tile"),
        (entry("out[0, i] = np.sqrt(i)"), START, "np.sqrt"),
        (entry("return i"), START, "cannot return a value"),
    ],
)
def test_misuse_is_refused(function, kernel, message):
    with pytest.raises(ParserSyntaxError, match=message):
        launch(kernel, f=function)


def test_a_timing_only_run_cannot_branch_on_data():
    relu = entry("if source[0, i] > 0:\n    out[0, i] = source[0, i]")

    @pl.jit()
    def kernel(x: Rows, y: Rows):
        pl.simt.launch(relu, threads=64, args=(y, x))

    with npusim.Device("950", timing_only=True), pytest.raises(NoDataError, match="in full"):
        kernel(X, X.copy())
