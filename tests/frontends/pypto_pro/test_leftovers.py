"""Faults that finish without an error: overlaps, unpaired syncs and missing barriers."""

import pytest

from tests.tile_snippets import launch, twins

LOAD = "a = tile(0)\npl.load(a, x, [0, 0])\n"
PRODUCT = """
a, b = tile(0, (16, 16), DT_FP32, None, 'Mat'), tile(1, (16, 16), DT_FP32, None, 'Left')
c, d = tile(2, (16, 16), DT_FP32, None, 'Right'), tile(3, (16, 16), DT_FP32, None, 'Acc')
pl.load(a, x, [0, 0])
pl.move(b, a)
pl.move(c, a)
pl.matmul(d, b, c, phase=pl.AccPhase.Final)
"""
# The section, the kernel, and the kind and the words of its one hazard.
CASES = {
    "a sum inside the tile that it then divides": (
        "vector",
        LOAD + "e, s = tile(1), tile(1, (8, 1), DT_FP32, DN, 'Vec', <<4096|8192>>)\n"
        "pl.exp(e, a)\npl.sum(tile(3, (8, 1)), e, a)\npl.sum(s, a, a)\npl.expand_div(a, e, s)",
        "tile-overlap",
        "is read here",
    ),
    "a twin over a tile that is read again": (
        "vector",
        LOAD + "kind = pl.TileType([8, 64], DT_FP32)\nb = pl.make_tile(kind, addr=8192)\n"
        "c = pl.make_tile(kind, addr=<<8192|12288>>)\n"
        "pl.exp(b, a)\npl.add(a, a, b)\npl.neg(c, a)\npl.add(a, c, b)",
        "tile-overlap",
        "is read here",
    ),
    "a result at another pitch": (
        "vector",
        LOAD + "pl.insert(tile(0, (8, 128), DT_FP32, ND, 'Vec', <<0|4096>>), a, [0, 0])",
        "tile-overlap",
        "its own source",
    ),
    "a result at another offset": (
        "vector",
        LOAD + "pl.neg(a[<<1:5|4:8>>, :], a[0:4, :])",
        "tile-overlap",
        "its own source",
    ),
    "a cast in place that widens": (
        "vector",
        LOAD + "pl.cast(tile(0, (8, 64), <<DT_INT64|DT_FP16>>), a)",
        "tile-overlap",
        "its own source",
    ),
    "a flag that is primed and not drained": (
        "vector",
        "send(V, MTE2)\nfor i in pl.range(40):\n    receive(V, MTE2)\n    send(V, MTE2)\n"
        "<<pass|receive(V, MTE2)>>",
        "unpaired-sync",
        "'event 0 from V to MTE2 on AIV0' is left set",
    ),
    "a flag that is set twice": (
        "vector",
        "send(V, MTE2)\nsend(V, MTE2, <<0|1>>)\nreceive(V, MTE2)\nreceive(V, MTE2, <<0|1>>)",
        "unpaired-sync",
        "set again before its wait",
    ),
    "one wait too few on the other core": (
        "",
        "with pl.section_vector():\n    for i in pl.range(40):\n"
        "        pl.system.set_cross_core(pipe=V, event_id=3)\n"
        "with pl.section_cube():\n    for i in pl.range(<<39|40>>):\n"
        "        pl.system.wait_cross_core(pipe=FIX, event_id=3)",
        "unpaired-sync",
        "cross-core event 3",
    ),
    "a lock that is kept": (
        "vector",
        "pl.system.mutex_lock(pipe=V, mutex_id=4)\n<<|pl.system.mutex_unlock(pipe=V, mutex_id=4)>>",
        "unpaired-sync",
        "mutex 4 on V",
    ),
    "a last store that is partial": (
        "cube",
        PRODUCT + "pl.store(y, d, [0, 0], phase=pl.STPhase.<<Partial|Final>>)",
        "unpaired-sync",
        "STPhase.Final",
    ),
    "two loads under one lock": (
        "vector",
        LOAD + "<<|pl.system.bar_mte2()>>\npl.load(a, x, [8, 0])",
        "write-after-write",
        "bar_mte2",
    ),
    "two loads with no read between": (
        "vector",
        LOAD + "<<|pl.exp(tile(1), a)>>\npl.load(a, x, [8, 0])",
        "write-after-write",
        "bar_mte2",
    ),
    "two stores": (
        "vector",
        LOAD + "pl.store(y, a, [0, 0])\n<<|pl.system.bar_mte3()>>\npl.store(y, a, [4, 0])",
        "write-after-write",
        "bar_mte3",
    ),
    "a negative valid shape": (
        "vector",
        "pl.set_validshape(tile(0), [<<1 - n|pl.max(0, 1 - n)>>, 64])",
        "out-of-bounds",
        "pl.max",
    ),
    "a load that ends within a merged axis": (
        "vector",
        "pl.load(tile(0, (<<6|8>>, 64)), pl.make_tensor(x, [4, 4, 64]), [0, 0, 0])",
        "out-of-bounds",
        "reaches outside",
    ),
    "more rows than two vector cores hold": (
        "cube",
        "pl.set_validshape(tile(0), [<<17|16>>, 64])",
        "out-of-bounds",
        "pl.min",
    ),
    "a slice past the end": ("vector", "tile(0)[n + <<7|5>>:, :]", "out-of-bounds", "slice"),
}


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_a_fault_is_reported_and_its_twin_is_clean(case, shortcuts):
    section, text, kind, words = CASES[case]
    faulty, clean = (launch(each, section, 1, shortcuts)[1] for each in twins(text))
    (hazard,) = faulty.hazards
    assert hazard["kind"] == kind
    assert words in hazard["message"]
    assert clean.hazards == []
    # None of these makes a launch run its Python for every block.
    assert kind == "out-of-bounds" or not faulty.calls[0].notes


@pytest.mark.parametrize(
    "alias",
    [
        "tile(0, (8, 64), DT_INT32)",
        "tile(0, (2, 64), DT_FP32, ND, 'Vec', 512)",
        "tile(0, (16, 32))",
    ],
)
def test_an_alias_that_reinterprets_a_tile_or_reaches_its_rows_is_clean(alias):
    text = f"{LOAD}pl.store(y, a, [0, 0])\npl.expands({alias}, 0)\npl.store(y, a, [8, 0])"
    assert launch(text)[1].hazards == []
