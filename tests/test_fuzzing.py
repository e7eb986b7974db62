"""Whatever is typed, each of our parsers gives a value or an InputError."""

import csv
import json
import math
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.base import units
from npusim.base.columns import Column
from npusim.base.columns import numbers as read_numbers
from npusim.base.dtypes import DTYPES, dtype_of
from npusim.base.errors import InputError
from npusim.frontends.profile import read_profile
from npusim.frontends.workload import load_workload
from npusim.planning.serving.request_file import read_requests
from npusim.planning.sweep.points import points_of
from npusim.product import load_product

WORDS = """0 1 7 64 000 -1 1e3 1e999 1e-320 inf nan .inf 0x1f 1_0 2j true null N/A ~
KiB GB/s MHz us B/cycle FLOAT fp16 2025-01-31 09:30 \u0663 \uff11 \u00b2"""
PIECES = [
    *WORDS.split(),
    *" ,.;:=+-'\"[](){}/\n\t\0",
    "9" * 30,
    "9" * 5000,
]
texts = st.lists(st.sampled_from(PIECES), max_size=5).map("".join) | st.text(max_size=8)
numbers = st.integers() | st.integers(0, 4) | st.floats()
values = st.recursive(st.none() | st.booleans() | numbers | texts, st.lists, max_leaves=6)

PRODUCT = load_product("910b2")
KEYS = sorted(PRODUCT.written)
PARTS = sorted({part for key in KEYS for part in key.split(".")} | {"written", "marks", "", "fp16"})
keys = st.sampled_from(KEYS) | st.lists(st.sampled_from(PARTS), max_size=3).map(".".join)
more = settings(max_examples=80)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "file"


def write_csv(path, *rows):
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)


@more
@given(texts, st.sampled_from([units.BYTES, units.BYTES_PER_S, units.MEGAHERTZ]), st.data())
def test_units(text, dimension, data):
    with suppress(InputError):
        unit = data.draw(st.sampled_from(["", *dimension.units]))
        assert 0 < dimension.parse(text + unit) < math.inf


@given(texts)
def test_dtypes(text):
    with suppress(InputError):
        assert dtype_of(text) in DTYPES.values()


@more
@given(texts)
def test_a_cell_is_a_number_or_refused(text):
    with suppress(InputError):
        assert isinstance(read_numbers(Column("f", [1], [text]))[0], float)


@given(st.integers(0, 10**12), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_a_number_survives_any_grouping(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert read_numbers(Column("f", [1], [text]))[0] == hundredths / 100


@more
@given(keys, texts | numbers.map(str))
def test_overrides(key, text):
    with suppress(InputError):
        assert 0 < load_product(PRODUCT, [f"{key}={text}"]).clock_mhz < math.inf


@given(keys, texts)
def test_vary(key, text):
    with suppress(InputError):
        points = points_of(SimpleNamespace(digest=""), [PRODUCT], {key: text})
        assert 1 <= len(points) <= text.count(",") + 1


@more
@given(texts, texts, texts)
def test_profile_rows(path, shapes, dtypes, duration):
    header = ["Type", "Input Shapes", "Input Data Types", "Duration(us)"]
    write_csv(path, header, ["Abs", shapes, f"FLOAT{dtypes}", duration], ["Abs", "4", "FLOAT", "1"])
    with suppress(InputError):
        for row in read_profile(path):
            assert all(n >= 0 for operand in row.inputs if operand for n in operand.shape)
            assert row.measured_us is None or 0 <= row.measured_us < math.inf


@more
@pytest.mark.filterwarnings("ignore")
@given(texts, texts | st.just("5"), st.sampled_from(["0", "2025-01-31 09:30"]))
def test_requests(path, arrival, prompt, other_arrival):
    header = ["time", "prompt_tokens", "output_tokens"]
    write_csv(path, header, [other_arrival, 1, 1], [arrival, prompt, 1])
    with suppress(InputError):
        assert all(0 <= r.arrival_us < math.inf and r.prompt > 0 for r in read_requests(path))


@more
@given(
    st.dictionaries(st.sampled_from(["shape", "strides", "offset", "values", "file"]), values),
    st.sampled_from(list(DTYPES)),
)
def test_workload_tensors(path, entry, dtype):
    tensor = {"dtype": dtype} | (entry if "values" in entry else {"shape": [2]} | entry)
    ops = [{"op": "aclnnAbs", "inputs": ["x"]}]
    path.write_text(json.dumps({"tensors": {"x": tensor}, "ops": ops}))
    with suppress(InputError):
        shape = load_workload(path).tensors["x"].layout.shape
        assert all(type(n) is int and n >= 0 for n in shape)
