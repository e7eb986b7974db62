"""For each check, a kernel with that one bug, and the same kernel mended."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

import npusim
from npusim.base.errors import BufferOverflowError, DeadlockError, ProgramError, RefusedError
from npusim.frontends.pypto_pro import language as pl

Rows = pl.Tensor[[8, 64], pl.DT_FP32]
TILE = pl.TileType(shape=[8, 64], dtype=pl.DT_FP32)
X = np.arange(512, dtype=np.float32).reshape(8, 64)
MTE2, V, MTE3, S = (pl.PipeType[name] for name in ("MTE2", "V", "MTE3", "S"))


def line(kernel, text):
    lines, first = inspect.getsourcelines(kernel)
    (index,) = [n for n, source in enumerate(lines) if text in source]
    return f"{__file__}:{first + index}"


def run(kernel, argument, blocks=1, product="950"):
    y = np.zeros_like(X)
    with npusim.Device(product) as device:
        kernel[None, blocks](X, y, argument)
    return y, device.trace.hazards


def check_clean(kernel, argument, expected, blocks=1):
    y, hazards = run(kernel, argument, blocks)
    assert hazards == []
    np.testing.assert_array_equal(y, expected)


def check_caught(kernel, argument, kind, span, lines, fix, blocks=1):
    (hazard,) = run(kernel, argument, blocks)[1]
    assert hazard["kind"] == kind
    assert (hazard["memory"], hazard["start_byte"], hazard["end_byte"]) == span
    assert sorted(hazard["sources"]) == sorted(line(kernel, text) for text in lines)
    assert all(part in hazard["message"] for part in (*hazard["sources"], fix))


def locked(address, mutex_id):
    return pl.make_tile_group(type=TILE, addrs=address, mutex_ids=[mutex_id]).next()


@pl.jit()
def synced_in_a_loop(x: Rows, y: Rows, turns: pl.DT_INT32):
    tile = pl.make_tile(TILE, addr=1024)
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        for _ in pl.range(turns):
            pl.system.sync_src(set_pipe=MTE2, wait_pipe=MTE3, event_id=0)
            pl.system.sync_dst(set_pipe=MTE2, wait_pipe=MTE3, event_id=0)
        pl.store(y, tile, [0, 0])


def test_a_sync_in_a_loop_that_never_runs():
    check_clean(synced_in_a_loop, 1, X)
    (hazard,) = run(synced_in_a_loop, 0)[1]
    assert hazard["kind"] == "read-after-write"
    assert hazard["sources"] == [line(synced_in_a_loop, op) for op in ("pl.load", "pl.store")]


@pytest.mark.parametrize(("turns", "status"), [(1, 0), (0, 1)])
def test_strict_fails_on_the_loop_that_never_runs(tmp_path, turns, status):
    script = tmp_path / "kernel.py"
    script.write_text(
        "import numpy as np, pypto_pro.language as pl\n"
        "Rows, TILE = pl.Tensor[[8, 64], pl.DT_FP32], pl.TileType([8, 64], pl.DT_FP32)\n"
        "MTE2, MTE3 = pl.PipeType.MTE2, pl.PipeType.MTE3\n"
        f"{inspect.getsource(synced_in_a_loop)}"
        f"synced_in_a_loop(np.ones((8, 64), 'f4'), np.ones((8, 64), 'f4'), {turns})\n"
    )
    command = [sys.executable, "-m", "npusim", "exec", "--product", "950", "--strict", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    warning = done.stderr.partition("warning: hazard in ")[2]
    assert (f"{script}:8" in warning and f"{script}:12" in warning) == bool(status)
    assert warning.count("synced_in_a_loop") == status


@pl.jit()
def doubles(x: Rows, y: Rows, mended: pl.DT_BOOL):
    a, b = pl.make_tile(TILE, addr=0), locked(2048, 0)
    with pl.section_vector():
        pl.load(a, x, [0, 0])
        if mended:
            pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=0)
            pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=0)
        pl.add(b, a, a)
        pl.store(y, b, [0, 0])


def test_a_missing_sync_between_pipes():
    check_clean(doubles, True, 2 * X)
    fix = "Set a flag on MTE2 and wait for it on V"
    check_caught(doubles, False, "read-after-write", ("UB", 0, 2048), ["pl.load", "pl.add"], fix)


@pl.jit()
def hands_over(x: Rows, y: Rows, mended: pl.DT_BOOL):
    with pl.section_vector():
        if pl.get_block_idx() == 0:
            y[0, 1] = 7.0
        if mended:
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        if pl.get_block_idx() == 1:
            y[1, 0] = x[0, 2] + y[0, 1]


def test_a_missing_sync_between_cores():
    expected = np.zeros_like(X)
    expected[0, 1], expected[1, 0] = 7, 9
    check_clean(hands_over, True, expected, blocks=2)
    lines, fix = ["= 7.0", "y[1, 0]"], "cross-core flag"
    check_caught(hands_over, False, "read-after-write", ("GM", 4, 8), lines, fix, blocks=2)


@pl.jit()
def messages(x: Rows, y: Rows, mended: pl.DT_BOOL):
    note = pl.struct("Note", count=0, weights=[0.0, 0.0])
    with pl.section_cube():
        note.count = 3
        note.weights[1] = 0.5
        pl.ssbuf_store(note, 8)
        pl.system.set_cross_core(pipe=S, event_id=1)
    with pl.section_vector():
        if mended:
            pl.system.wait_cross_core(pipe=S, event_id=1)
        pl.ssbuf_load(note, 8)
        if not mended:
            pl.system.wait_cross_core(pipe=S, event_id=1)
        y[pl.get_subblock_idx(), 0] = note.count + note.weights[1]


def test_a_missing_sync_between_the_cube_and_the_vector_cores():
    expected = np.zeros_like(X)
    expected[:2, 0] = 3.5
    check_clean(messages, True, expected)
    lines, fix = ["ssbuf_store", "ssbuf_load"], "cross-core flag"
    check_caught(messages, False, "read-after-write", ("SSBUF", 8, 24), lines, fix)


def adds_two_tiles(address):
    @pl.jit()
    def kernel(x: Rows, y: Rows, unused: pl.DT_BOOL):
        a = pl.make_tile(TILE, addr=0)
        b = pl.make_tile(TILE, addr=address)
        c = locked(8192, 0)
        with pl.section_vector():
            pl.load(a, x, [0, 0])
            pl.system.bar_mte2()
            pl.load(b, x, [0, 0])
            pl.system.bar_all()
            pl.add(c, a, b)
            pl.store(y, c, [0, 0])

    return kernel


def test_tiles_that_overlap():
    check_clean(adds_two_tiles(2048), True, 2 * X)
    lines, fix = ["addr=0", "addr=address", "pl.load(b", "pl.add"], "its own bytes"
    check_caught(adds_two_tiles(1024), True, "tile-overlap", ("UB", 1024, 2048), lines, fix)


def test_a_misaligned_tile():
    check_clean(adds_two_tiles(0x820), True, 2 * X)
    with pytest.raises(ProgramError, match=r"misaligned.*Use 0x820") as caught:
        run(adds_two_tiles(0x810), True)
    assert str(caught.value).startswith(line(adds_two_tiles, "addr=address"))


def test_a_tile_past_its_buffer():
    check_clean(adds_two_tiles(246 << 10), True, 2 * X)
    with pytest.raises(BufferOverflowError, match=r"past the end of UB.*Move or shrink") as caught:
        run(adds_two_tiles((246 << 10) + 32), True)
    assert str(caught.value).startswith(line(adds_two_tiles, "addr=address"))


@pl.jit()
def accumulates(x: Rows, y: Rows, mended: pl.DT_BOOL):
    a, start, total = locked(0, 0), locked(2048, 1), locked(4096, 2)
    with pl.section_vector():
        pl.load(a, x, [0, 0])
        if mended:
            pl.expands(start, 1.0)
        pl.add(total, start, a)
        pl.store(y, total, [0, 0])


def test_a_read_of_bytes_never_written():
    check_clean(accumulates, True, X + 1)
    span, fix = ("UB", 2048, 4096), "Load or fill the tile first"
    check_caught(accumulates, False, "uninitialised-read", span, ["pl.add"], fix)


@pl.jit()
def copies_a_tail(x: Rows, y: Rows, rows: pl.DT_INT64):
    tile = locked(0, 0)
    with pl.section_vector():
        pl.set_validshape(tile, [rows, 64])
        pl.load(tile, x, [0, 0])
        pl.store(y, tile, [6, 0])


def test_an_access_outside_a_tensor():
    check_clean(copies_a_tail, 2, np.vstack([0 * X[:6], X[:2]]))
    (hazard,) = run(copies_a_tail, 3)[1]
    assert (hazard["kind"], hazard["memory"]) == ("out-of-bounds", "GM")
    assert hazard["sources"] == [line(copies_a_tail, "pl.store")]
    assert "set_validshape" in hazard["message"]


@pl.jit()
def waits(x: Rows, y: Rows, event_id: pl.DT_INT32):
    tile = pl.make_tile(TILE, addr=0)
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        pl.system.sync_src(set_pipe=MTE2, wait_pipe=MTE3, event_id=0)
        pl.system.sync_dst(set_pipe=MTE2, wait_pipe=MTE3, event_id=event_id)
        pl.store(y, tile, [0, 0])


def test_a_deadlock():
    check_clean(waits, 0, X)
    with pytest.raises(
        DeadlockError, match=r"(?s)event 1 from MTE2.*Give each wait a set"
    ) as caught:
        run(waits, 1)
    assert line(waits, "sync_dst") in str(caught.value)


@pytest.mark.parametrize("product", ["a2", "a3"])
def test_other_products_refuse_a_launch(product):
    with pytest.raises(RefusedError, match=r"only for Ascend 950.*--product 950"):
        run(waits, 0, product=product)
