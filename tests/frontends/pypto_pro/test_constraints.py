"""For each constraint of the manual, a kernel that breaks it and a twin that keeps it."""

import pytest

from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from tests.tile_snippets import NAMES, defined, launch, twins

I32, U32, U8 = "(8, 64), DT_INT32", "(8, 64), DT_UINT32", "(8, 64), DT_UINT8"
SHORTS = "pl.histogram(tile(0, (4, 256), DT_UINT32), tile(1, (4, 64), DT_UINT16),"
VECTOR = [
    ("pl.load(tile(0, (3, <<41|48>>)), x, [0, 0])", r"164 bytes.*shape \[3, 48\]"),
    ("pl.store(y, tile(0, (<<3|8>>, 1)), [0, 0])", "column of tile takes 12 bytes"),
    ("pl.transpose(tile(0, (64, <<4|8>>)), tile(1, (<<4|8>>, 64)))", "row of out takes 16"),
    ("pl.transpose(tile(<<1|0>>, (64, 8)), tile(1))", "out must not overlap src"),
    ("tile(0, (8, 64), <<DT_FP32|DT_INT64>>, ND, 'Mat')", "Mat tile in ND holds int64"),
    ("tile(0, (64, 2), <<DT_FP16|DT_FP8E8M0>>, ZZ, 'Mat')", "in ZZ holds float8_e8m0"),
    ("pl.TileType([8, 64], DT_FP32, valid_shape=[<<9|8>>, -1])", "valid_shape must be"),
    ("pl.TileType([8, 64], DT_FP32, compact=<<3|2>>)", "compact must be"),
    ("pl.make_tile(pl.TileType([8, 8], DT_FP32), addr=0, size=<<0|256>>)", "size must be"),
    ("tile(0, (16, 16), DT_FP32, <<NZ|ND>>)[0:8, 0:8]", "can be sliced"),
    ("tile(0)[<<1|1:2>>, 0:8]", r"tile\[a:b, c:d\]"),
    ("tile(0, (8, 64), <<DT_FP8E5M2|DT_FP16>>)[0, 0] = 1.0", "only for storage"),
    ("pl.make_tensor(y, [4], None, <<DT_HF8|DT_INT8>>)[0] = 1", "only for storage"),
    ("pl.make_tensor(x, [4, 4], <<[1]|[4, 1]>>)", "a stride for each axis"),
    ("pl.make_ptr(x, <<DT_INT4|DT_UINT8>>) + 2", "cannot move"),
    ("pl.set_stride(x, <<[1]|[64, 1]>>)", "row_stride"),
    ("pl.move(tile(0, (<<4|8>>, 64)), tile(1))", "differ in shape"),
    (f"pl.shl(tile(0, {I32}), tile(1, {I32}), tile(2, {I32}, <<DN|ND>>))", "rhs must have layout"),
    (f"pl.xor(tile(0, {I32}), tile(1, {I32}), tile(2, {I32}), tile(<<2|3>>, {I32}))", "overlap"),
    (f"pl.xor(tile(0, {I32}), tile(1, {I32}), tile(2, {I32}), tile(3<<|, {I32}>>))", "dtype of"),
    ("pl.rsqrt(tile(0, (8, 64), DT_FP32, <<DN|ND>>), tile(1))", "out must have layout=pl.ND"),
    ("pl.expands(tile(0, (16, 16), DT_FP32, <<NZ|ND>>), 1.0)", "out must have layout=pl.ND"),
    ("pl.sum(tile(0, (8, 1), DT_FP32, <<ND|DN>>), tile(1), tile(2))", "layout=pl.DN"),
    ("pl.sum(tile(0, (8, 1)), tile(1, (8, 64), DT_FP32, <<DN|ND>>), tile(2))", "src must have"),
    ("pl.maximum(tile(0, (8, 1)), tile(1), tile(2, (<<1|8>>, 64)), dim=0)", "shape of src"),
    ("pl.expand_div(tile(0), tile(1), tile(2, (8, 1), DT_FP32, <<ND|DN>>))", "layout=pl.DN"),
    ("pl.partadd(tile(0), tile(1), tile(2, (<<4|8>>, 64)))", "shape of src1"),
    ("pl.gt(tile(0, (8, <<32|64>>), DT_UINT8), tile(1), 0.0)", "shape of lhs"),
    ("pl.select(tile(0), tile(1, (8, <<32|64>>), DT_UINT8), tile(2), 0.0, tile(3))", "mask must"),
    ("pl.fill_index(tile(0, (1, 64), <<DT_INT16|DT_INT32>>), 0)", "out must be int32"),
    (f"pl.gather(tile(0), tile(1), tile(2, {I32}), tile(3<<|, {I32}>>))", "dtype of idx"),
    (f"pl.gatherb(tile(0), tile(1), tile(2, <<{I32}|{U32}>>))", "must be uint32"),
    (f"pl.sort32(tile(0, (8, 128)), tile(1), tile(2, {U32}, <<DN|ND>>))", "idx must have layout"),
    (f"{SHORTS} tile(2, (32, 1), DT_UINT8, <<ND|DN>>), is_msb=False)", "idx must have layout"),
    (
        "pl.dequant(tile(0), tile(1, (8, 64), DT_INT8), tile(2, (<<16|8>>, 1)), tile(3, (8, 1)))",
        "8 valid rows",
    ),
    ("pl.axpy(tile(0), tile(1), <<n|n * 1.0>>)", "alpha must be float32"),
    ("pl.<<exp|cast>>(tile(0, (8, 64), DT_BF16), tile(1, (8, 64), DT_FP4E2M1))", "only pl.cast"),
    ("pl.cast(tile(0, (8, 64), DT_FP4E2M1), tile(1, (8, 64), <<DT_FP32|DT_BF16>>))", "convert"),
    ("send(V, <<V|S>>); receive(V, S)", "must differ"),
    ("send(<<ALL|V>>, S); receive(V, S)", "use bar_all"),
    ("pl.system.dcci(tile(0), <<[0, 0]|0>>)", "one offset"),
    (
        "pl.system.mutex_lock(pipe=V, mutex_id=0, mutex_ids=[0, <<32|31>>])\n"
        "pl.system.mutex_unlock(pipe=V, mutex_id=0)",
        "0 to 31",
    ),
    (
        "pl.system.sync_all([x<<|, tile(0)>>], core_type=pl.SyncCoreType.AIV_ONLY,"
        " mode=pl.SyncAllMode.SOFT)",
        "one workspace each in GM, Vec",
    ),
    (
        "pl.system.set_cross_core(pipe=<<ALL|V>>, event_id=0, sync_mode=WITHIN)\n"
        "pl.system.wait_cross_core(pipe=V, event_id=0, sync_mode=WITHIN)",
        "cannot be on",
    ),
]
ACC = "tile(0, (16, 16), DT_FP32, None, 'Acc')"


def operands(k, dtype):
    left = f"tile(1, (16, {k}), {dtype}, None, 'Left', 512)"
    return f"{left}, tile(2, ({k}, 16), {dtype}, None, 'Right', 0)"


def scaled(k="64", dtype="DT_FP8E5M2", groups="2", address="32"):
    return (
        f"pl.matmul_mx({ACC}, {operands(k, dtype)}, "
        f"tile(3, (16, {groups}), DT_FP8E8M0, None, 'ScaleLeft', {address}), "
        "tile(4, (2, 16), DT_FP8E8M0, None, 'ScaleRight', 0))"
    )


CUBE = [
    (
        f"pl.matmul({ACC}, tile(1, (16, 16), DT_FP16, None, 'Left'),"
        " tile(2, (<<32|16>>, 16), DT_FP16, None, 'Right'))",
        "differ in K",
    ),
    (
        f"pl.matmul({ACC}, tile(1, (8, <<4096|4064>>), DT_INT8, None, 'Left'),"
        " tile(2, (<<4096|4064>>, 8), DT_INT8, None, 'Right'))".replace("DT_FP32", "DT_INT32"),
        "up to 4095",
    ),
    (
        f"pl.matmul_acc({ACC}, tile(0, (<<32|16>>, 16), DT_FP32, None, 'Acc'),"
        f" {operands(16, 'DT_FP16')})",
        "acc must have the shape of dst",
    ),
    (scaled(k="<<32|64>>"), "multiple of 64"),
    (scaled(dtype="<<DT_INT8|DT_FP4E1M2>>"), "FP8 or FP4"),
    (scaled(groups="<<4|2>>"), r"scale_a must be \[16, 2\]"),
    (scaled(address="<<0|32>>"), "put it at 0x20"),
    (
        "kind = pl.TileType([16, 16], DT_FP16, pl.MemorySpace.Mat, pad=pl.TilePad.zero)\n"
        "pl.fillpad(pl.make_tile(kind, addr=0), <<tile(1, (16, 16), DT_FP16, None, 'Mat')|"
        "pl.make_tile(kind, addr=512)>>)",
        "out must have the type of src",
    ),
    (f"pl.dump_data({ACC}, workspace=pl.make_tensor(y, [<<8|16>>, 16]))", "hold the whole"),
]


@pytest.mark.parametrize(
    ("section", "text", "message"),
    [*(("vector", *row) for row in VECTOR), *(("cube", *row) for row in CUBE)],
)
def test_a_tile_op(section, text, message):
    faulty, clean = twins(text)
    names = {"WITHIN": pl.CrossCoreSyncMode.INTER_SUBBLOCK}
    with pytest.raises(ParserSyntaxError, match=r"^\S+:\d+: ") as caught:
        launch(faulty, section, **names)
    assert caught.match(message)
    # The tiles hold nothing, and so an index may be anything.
    hazards = launch(clean, section, **names)[1].hazards
    assert {hazard["kind"] for hazard in hazards} <= {"uninitialised-read", "out-of-bounds"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r = vf.<<mul|add>>(r, r, m, mode=pl.MergeMode.MERGING)", "vf.mul cannot merge"),
        ("r = vf.not_(vf.bit_cast(r, dtype=<<DT_BF16|DT_FP16>>), m)", "not bfloat16"),
        ("k = vf.gt(vf.bit_cast(r, dtype=<<DT_HF8|DT_INT8>>), 0, m)", "not hifloat8"),
        ("r = vf.gather(t, vf.arange(0, dtype=<<DT_FP32|DT_UINT32>>), m)", "as its index"),
        ("vf.scatter(t, r, vf.arange(0, dtype=<<DT_FP32|DT_UINT32>>), m)", "as its index"),
        (
            "h = vf.astype(r, m, dtype=<<DT_BF16|DT_FP16>>, round_mode=pl.VFRoundMode.CAST_ODD)",
            "not CAST_ODD",
        ),
    ],
)
def test_a_register_op(text, message):
    def run(line):
        body = defined("t", f"m = vf.create_mask()\nr = vf.load_align(t, 0)\n{line}", NAMES)
        return launch("t = tile(0)\npl.load(t, x, [0, 0])\nf(t)", f=pl.vector_function(body))

    faulty, clean = twins(text)
    with pytest.raises(ParserSyntaxError, match=message):
        run(faulty)
    assert run(clean)[1].hazards == []
