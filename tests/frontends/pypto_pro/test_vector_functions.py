"""Vector functions: values against NumPy or a hand calculation, then checks and timing."""

import inspect

import numpy as np
import pytest

import npusim
from npusim.base.dtypes import dtype_of
from npusim.base.errors import NoDataError, NpusimError
from npusim.frontends.pypto_pro import language as pl

vf = pl.Vf
X = np.random.default_rng(0).normal(size=128).astype("f4")
LANES = np.arange(64)


def run(body, x=X, out="f4", *scalars, timing_only=False):
    """Call `body(source, result, *scalars)` on two tiles of 512 bytes. The result starts as 7s."""
    x = np.ascontiguousarray(x).reshape(1, -1)
    y = np.full((1, 512 // np.dtype(out).itemsize), 7, out)
    x_type, y_type = (pl.TileType(shape=a.shape, dtype=dtype_of(a.dtype)) for a in (x, y))

    @pl.jit()
    def kernel(a: pl.Tensor[[...], x_type.dtype], b: pl.Tensor[[...], y_type.dtype]):
        source = pl.make_tile_group(type=x_type, addrs=0, mutex_ids=[0]).next()
        result = pl.make_tile_group(type=y_type, addrs=1024, mutex_ids=[1]).next()
        with pl.section_vector():
            pl.load(source, a, [0, 0])
            pl.load(result, b, [0, 0])
            body(source, result, *scalars)
            pl.store(b, result, [0, 0])

    with npusim.Device("950", timing_only=timing_only) as device:
        kernel(x, y)
    return y[0], device.trace


def values(*arguments):
    y, trace = run(*arguments)
    assert trace.hazards == []
    return y


def line_of(body, text):
    lines, first = inspect.getsourcelines(body)
    return f"{__file__}:{first + next(n for n, line in enumerate(lines) if text in line)}"


@pl.vector_function
def softmax(source, result, count):
    every, some = vf.create_mask(), vf.update_mask(count)
    x = vf.load_align(source, 0)
    top = vf.full(vf.reduce_max(x, some), every)
    powers = vf.exp_sub(x, top, some)
    total = vf.full(vf.reduce_sum(powers, some), every)
    vf.store_align(result, vf.div(powers, total, some), some)


@pytest.mark.parametrize("count", [1, 37, 64])
def test_a_masked_softmax_leaves_the_tail_alone(count):
    y = values(softmax, X, "f4", count)
    np.testing.assert_allclose(y[:count], np.exp(X[:count]) / np.exp(X[:count]).sum(), rtol=1e-5)
    assert (y[count:] == 7).all()


def test_inactive_lanes_become_zero_or_keep_the_target():
    @pl.vector_function
    def body(source, result):
        every, thirds = vf.create_mask(), vf.create_mask(pl.MaskPattern.M3)
        x = vf.load_align(source)
        r = vf.full(5.0)
        saved = r
        r = vf.add(x, x, thirds, mode=pl.MergeMode.MERGING)
        vf.store_align(result, r, every)
        vf.store_align(result + 64, vf.add(x, saved, thirds), every)

    y = values(body)
    np.testing.assert_array_equal(y[:64], np.where(LANES % 3, 5, 2 * X[:64]))
    np.testing.assert_array_equal(y[64:], np.where(LANES % 3, 0, X[:64] + 5))


def test_a_callee_accumulates_into_the_callers_register_with_one_rounding():
    @pl.vector_function
    def accumulate(total, x, mask):
        total = vf.mul_add_dst(x, x, mask)  # noqa: F841

    @pl.vector_function
    def body(source, result):
        every, total = vf.create_mask(), vf.full(-1.0)
        accumulate(total, vf.load_align(source), every)
        vf.store_align(result, total, every)

    assert values(body, np.full(64, 1 + 2**-12, "f4"))[0] == 2**-11 + 2**-24


def test_cursors_and_block_strides_transpose_blocks():
    @pl.vector_function
    def body(source, result):
        for _ in pl.range(2):
            x = vf.load_align(source, 64, post_update=True)
            blocks = pl.DataCopyMode.DATA_BLOCK_COPY
            vf.store_align(
                result, x, vf.create_mask(), 2, 1, data_copy_mode=blocks, post_update=True
            )

    np.testing.assert_array_equal(values(body), X.reshape(2, 8, 8).swapaxes(0, 1).ravel())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("BRC", [0] * 128),
        ("US", np.arange(128) // 2),
        ("DS", np.arange(128) * 2),
        ("UNPK", [n // 2 * (1 - n % 2) for n in range(128)]),
        ("BLK", np.arange(128) % 16),
        ("E2B", np.arange(128) // 16),
    ],
)
def test_load_distributions(name, expected):
    @pl.vector_function
    def body(source, result, dist):
        x = vf.load_align(source, 0, dist=dist)
        vf.store_align(result, x, vf.create_mask(dtype=pl.DT_INT16))

    y = values(body, np.arange(256, dtype="i2"), "i2", pl.LoadDist[name])
    np.testing.assert_array_equal(y[:128], expected)


def test_cast_layouts_fill_even_and_odd_lanes():
    @pl.vector_function
    def body(source, result):
        wide, narrow = vf.create_mask(), vf.create_mask(dtype=pl.DT_FP16)
        even, odd = vf.load_align(source, 0, dist=pl.LoadDist.DINTLV_B32)
        low = vf.astype(even, wide, dtype=pl.DT_FP16)
        high = vf.astype(odd, wide, dtype=pl.DT_FP16, layout=pl.CastLayout.ONE)
        vf.store_align(result, vf.or_(low, high, narrow), narrow)

    np.testing.assert_array_equal(values(body, X, "f2")[:128], X.astype("f2"))


def test_int4_packs_pairs_and_saturates():
    @pl.vector_function
    def body(source, result):
        mask = vf.create_mask(dtype=pl.DT_FP16)
        x = vf.load_align(source)
        small = vf.astype(x, mask, dtype=pl.DT_INT4, saturate=pl.SaturateMode.ON)
        vf.store_align(result, small, mask, dist=pl.StoreDist.PACK4)

    y = values(body, np.resize(np.array([1, -2, 100, -100, 2.5, 3.5], "f2"), 128), "u1")
    assert y[:3].tolist() == [0xE1, 0x87, 0x42]
    assert (y[64:] == 7).all()


def test_reductions_by_block_and_the_index_of_an_extreme():
    @pl.vector_function
    def body(source, result):
        every, x = vf.create_mask(), vf.load_align(source)
        vf.store(result, vf.reduce_sum(x, every, datablock=True), 8)
        vf.store(result + 9, vf.reduce_min(x, every), 2)

    y = values(body)
    np.testing.assert_allclose(y[:8], X[:64].reshape(8, 8).sum(1), atol=1e-6)
    assert (y[8], y[9], y.view("u4")[10]) == (7, X[:64].min(), X[:64].argmin())


def test_carries_chain_into_a_wide_sum():
    @pl.vector_function
    def body(source, result):
        every, none = vf.create_mask(), vf.create_mask(pl.MaskPattern.ALLF)
        low, high = vf.load_align(source, 0, dist=pl.LoadDist.DINTLV_B32)
        carry, low = vf.addc(low, low, none, every)
        carry, high = vf.addc(high, high, carry, every)
        vf.store_align(result, low, high, every, dist=pl.StoreDist.INTLV)

    x = np.random.default_rng(1).integers(0, 2**63, 64, "u8")
    np.testing.assert_array_equal(values(body, x.view("i4"), "i4").view("u8"), 2 * x)


def test_gather_and_scatter_follow_indices():
    @pl.vector_function
    def body(source, result):
        every = vf.create_mask()
        falling = vf.arange(0, pl.IndexOrder.DECREASE_ORDER, dtype=pl.DT_UINT32)
        x = vf.gather(source, vf.muls(falling, 2, every), every)
        vf.scatter(result, x, vf.adds(falling, 3, every), every)

    np.testing.assert_array_equal(values(body), np.r_[[7] * 3, X[::2], [7] * 61])


@pl.vector_function
def keep_positive(source, result, flushes):
    vf.clear_spr()
    pending = vf.unalign_reg_for_store()
    for row in pl.range(2):
        x = vf.load_align(source, row * 64)
        kept = vf.squeeze(x, vf.gt(x, 0, vf.create_mask()), pl.SqueezeMode.STORE_REG)
        vf.store_unalign(result, kept, pending, post_update=True)
    if flushes:
        vf.store_unalign_post(result, pending)


def test_squeeze_compacts_and_the_kernel_reads_the_count(capsys):
    def body(source, result):
        keep_positive(source, result, True)
        pl.printf("%d", pl.get_spr())

    y, kept = values(body), X[X > 0]
    assert capsys.readouterr().out == str(kept.nbytes)
    np.testing.assert_array_equal(y, np.r_[kept, [7] * (128 - len(kept))])
    with pytest.raises(NoDataError, match="get_spr"):
        run(body, timing_only=True)


def test_an_unaligned_store_must_be_flushed():
    (hazard,) = run(keep_positive, (np.arange(128) < 5).astype("f4"), "f4", False)[1].hazards
    assert hazard["kind"] == "unflushed-store"
    assert line_of(keep_positive, "vf.store_unalign(") in hazard["message"]


def test_the_vector_mask_is_taken_at_the_call():
    @pl.vector_function
    def copy(source, result):
        vf.store_align(result, vf.load_align(source), vf.get_mask_spr())

    def body(source, result):
        pl.set_vec_mask(0, 0b101)
        copy(source, result)
        pl.reset_mask()

    assert values(body)[:4].tolist() == [X[0], 7, X[2], 7]


@pl.vector_function
def spill(source, result, fences):
    every = vf.create_mask()
    x = vf.load_align(source)
    vf.store_align(result, x, every)
    if fences:
        vf.mem_bar()
    again = vf.load_align(result)
    vf.store_align(result + 64, again, every)


def test_a_load_after_a_store_needs_a_barrier():
    np.testing.assert_array_equal(values(spill, X, "f4", True)[64:], X[:64])
    (hazard,) = run(spill, X, "f4", False)[1].hazards
    for text in (line_of(spill, "result, x"), line_of(spill, "again ="), "vf.mem_bar"):
        assert text in hazard["message"]


def test_only_bytes_really_read_count_as_unwritten():
    def body(source, result, is_scratch):
        blank = pl.make_tile(pl.TileType(shape=[1, 128], dtype=pl.DT_FP32), addr=4096)
        if is_scratch:
            spill(source, blank, True)
        else:
            spill(blank, result, True)

    assert run(body, X, "f4", True)[1].hazards == []
    assert [h["kind"] for h in run(body, X, "f4", False)[1].hazards] == ["uninitialised-read"]


@pytest.mark.parametrize(("count", "kinds"), [(8, []), (9, ["write-after-write"])])
def test_a_mask_decides_whether_a_store_races_with_a_neighbour(count, kinds):
    row = pl.TileType(shape=[1, 8], dtype=pl.DT_FP32)

    @pl.vector_function
    def fill(tile, count):
        vf.store_align(tile, vf.full(1.0), vf.update_mask(count))

    @pl.jit()
    def kernel(a: pl.Tensor[[1, 8], pl.DT_FP32]):
        with pl.section_vector():
            pl.load(pl.make_tile(row, addr=32), a, [0, 0])
            fill(pl.make_tile(row, addr=0), count)

    with npusim.Device("950") as device:
        kernel(X[None, :8].copy())
    assert [hazard["kind"] for hazard in device.trace.hazards] == kinds


@pl.vector_function
def faulty(source, result, case):
    every, x = vf.create_mask(), vf.load_align(source)
    if case == 0:
        x = vf.load_align(source, 3)  # misaligned
    elif case == 1:
        vf.store_align(result + 2**20, x, every)  # of UB, which holds
    elif case == 2:
        x = vf.add(x, vf.full(1), every)  # float32 and int32
    elif case == 3:
        x = vf.shift_left(x, 1, every)  # not float32
    elif case == 4:
        _fresh = vf.axpy(x, 2.0, every)  # load or fill that first
    elif case == 5:
        x = vf.astype(x, every, dtype=pl.DT_INT8)  # go through one of
    elif case == 6:
        x = vf.exp(x, x)  # expected a mask
    else:
        pl.get_block_idx()  # only inside a kernel


FAULTS = [line.partition("# ")[2].strip() for line in inspect.getsourcelines(faulty)[0]]


@pytest.mark.parametrize(("case", "text"), list(enumerate(filter(None, FAULTS))))
def test_errors_name_the_line_and_the_cause(case, text):
    with pytest.raises(NpusimError, match=text) as caught:
        run(faulty, X, "f4", case)
    assert line_of(faulty, f"# {text}") in str(caught.value)


def test_unknown_and_misplaced_ops_are_refused():
    @pl.vector_function
    def misspelt(source, result):
        vf.load_aling(source)

    with pytest.raises(NpusimError, match=r"vf\.load_aling.*load_align"):
        run(misspelt)
    with pytest.raises(NpusimError, match=r"in a @pl\.vector_function"):
        vf.create_mask()


def test_time_follows_the_instructions_run_with_or_without_data():
    @pl.vector_function
    def body(source, result, count):
        every, x = vf.create_mask(), vf.load_align(source)
        for _ in pl.range(count):
            x = vf.exp(x, every)
        vf.store_align(result, x, every)

    one, two, three = (run(body, X, "f4", count)[1].total_us for count in (100, 200, 300))
    assert one < two
    assert three - two == pytest.approx(two - one)
    assert run(body, X, "f4", 200, timing_only=True)[1].total_us == pytest.approx(two)


def test_a_written_tile_does_not_hide_its_unwritten_neighbour():
    @pl.vector_function
    def add(first, second, result):
        every = vf.create_mask()
        total = vf.add(vf.load_align(first, 64), vf.load_align(second), every)
        vf.store_align(result, total, every)

    def body(source, result):
        add(source, pl.make_tile(pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addr=512), result)

    assert [hazard["kind"] for hazard in run(body)[1].hazards] == ["uninitialised-read"]
