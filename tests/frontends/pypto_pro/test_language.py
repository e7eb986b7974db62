"""The language around the ops: numbers, records, parameters and printing."""

from __future__ import annotations

import linecache
from dataclasses import dataclass

import numpy as np
import pytest

import npusim
from npusim.base.errors import InputError, ProgramError
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.keys import TilingKeyField
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError

Integers = pl.Tensor[[pl.DYNAMIC], pl.DT_INT64]


@pytest.fixture(autouse=True)
def device():
    with npusim.Device("950") as device:
        yield device


def results(kernel, count, *arguments):
    out = np.zeros(count, np.int64)
    kernel(out, *arguments)
    return out.tolist()


def test_numbers_follow_c_at_run_time():
    @pl.jit()
    def kernel(out: Integers, n: pl.DT_INT8):
        out[0] = n // 2
        out[1] = n % 2
        out[2] = -7 // 2
        out[3] = n * pl.const(20, pl.DT_INT8)
        total = 16777216.0
        for _ in pl.range(8 / 2):
            total += 1.0
        out[4] = total
        out[5] = pl.max(n, -9)
        out[6] = ~pl.const(1, pl.DT_UINT8)

    assert results(kernel, 7, -7) == [-3, -1, -4, 116, 16777216, -7, 254]


def test_dtypes_describe_themselves():
    half = pl.DT_FP16
    assert (half.get_bit(), half.to_string(), half.to_c_type_string()) == (16, "fp16", "half")
    assert [d.is_signed() for d in (pl.DT_INT8, pl.DT_UINT8, half)] == [True, False, False]


def bump(record):
    record.count += 2.9
    return pl.make_tuple(before=record.count, record=record)


def test_records_are_shared_and_keep_their_types():
    @pl.jit()
    def kernel(out: Integers, index: pl.DT_INT32):
        slots = pl.struct_array(2, "Slot", count=1, sizes=[4, 5])
        pair = bump(slots[index])
        pair.record.count = 10
        slots[0].sizes[1] = 50
        out[0] = pair.before
        out[1] = slots[0].count
        out[2] = slots[1].count
        out[3] = slots[0].sizes[1]
        out[4] = slots[1].sizes[1]

    assert results(kernel, 5, 1) == [3, 1, 10, 50, 5]
    with pytest.raises(ParserSyntaxError, match=r"test_language.py:\d+: index -1 out of bounds"):
        results(kernel, 5, -1)


@dataclass
class Tiling:
    scale: float
    sizes: int[2]


class Key:
    Twice = TilingKeyField(bits=1, values=[0, 1])
    Offset = TilingKeyField(bits=1, values=[10, 20])

    def is_valid(self, key):
        return key != (1, 20)


@pl.jit(tiling_key=Key)
def tiled(out: Integers, tiling: Tiling):
    out[0] = tiling.sizes[Twice] * tiling.scale + Offset  # noqa: F821


def test_tiling_data_and_keys():
    tiling = Tiling(0.5, [4, 8])
    assert results(tiled[None, 1, {"Twice": 1, "Offset": 10}], 1, tiling) == [14]
    assert results(tiled[None, 1, {"Twice": 0, "Offset": 20}], 1, tiling) == [22]


@pytest.mark.parametrize(
    ("key", "sizes", "message"),
    [
        ({"Twice": 1}, [4, 8], "must give exactly"),
        ({"Twice": 2, "Offset": 10}, [4, 8], "use one of"),
        ({"Twice": 1, "Offset": 20}, [4, 8], "is_valid rejects"),
        ({"Twice": 1, "Offset": 10}, [4], r"'tiling.sizes' is declared int\[2\]"),
    ],
)
def test_bad_tiling_is_refused(key, sizes, message):
    with pytest.raises(InputError, match=message):
        results(tiled[None, 1, key], 1, Tiling(0.5, sizes))


def test_a_bad_key_class_is_refused_at_once():
    with pytest.raises(InputError, match="must be a class with a TilingKeyField"):
        pl.jit(tiling_key=Tiling)(bump)
    with pytest.raises(InputError, match="must be integers"):
        TilingKeyField(bits=1, values=[False, True])


def test_printing(capsys):
    @pl.jit()
    def kernel(out: Integers, n: pl.DT_UINT32):
        pl.printf("%#06x %u %+.2f\n", n, n, n / 8)
        pl.pto_assert(n > 1, "silent")
        pl.pto_assert(n < 2, "n=%u", n)
        out[2] = 5
        pl.dump_data(out, offsets=[1], shapes=[2], flag="late")

    assert results(kernel, 3, 26) == [0, 0, 5]
    first, failure, message, title, values = capsys.readouterr().out.splitlines()
    assert (first, failure, message) == ("0x001a 26 +3.25", "Assertion failed: n < 2", "n=26")
    assert ("late" in title, values) == (True, "[0 5]")


@pytest.mark.parametrize(
    ("text", "message"), [("%u", "takes an unsigned"), ("%s", "not supported"), ("", "0 values")]
)
def test_a_bad_format_is_refused(text, message):
    @pl.jit()
    def kernel(out: Integers, n: pl.DT_INT32):
        pl.printf(text, n)

    with pytest.raises(ParserSyntaxError, match=message):
        results(kernel, 1, 1)


def test_trap_stops_the_launch():
    @pl.jit()
    def kernel(out: Integers):
        if pl.get_block_idx() == 1:
            pl.trap()

    with pytest.raises(ProgramError, match=r"test_language.py:\d+: pl.trap.*block 1"):
        results(kernel[2], 1)


def test_a_kernel_from_a_notebook_cell(device, monkeypatch):
    # A notebook's cell has no file; its text is only in the line cache.
    name = "<cell-3>"
    cell = "def five():\n    return 5\n@pl.jit()\ndef kernel(out: Integers):\n    out[0] = five()\n"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    names = {"__name__": "__main__", "pl": pl, "Integers": Integers}
    exec(compile(cell, name, "exec"), names)
    assert results(names["kernel"], 1) == [5]
    assert list(device.trace.instructions["source"]) == ["", "<cell-3>:5"]
