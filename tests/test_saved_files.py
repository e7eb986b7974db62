"""Files as people and their programs save them."""

import os
import resource

import numpy as np
import pytest

import npusim
from npusim.base.dtypes import dtype_of
from npusim.base.errors import InputError
from npusim.base.files import replacing
from npusim.frontends.profile import read_profile
from npusim.frontends.workload import load_workload, run_workload, save_outputs
from npusim.planning.serving.request_file import read_requests
from npusim.product import load_product

SPELLINGS = ["fp16", "half", "FLOAT16", "torch.float16", "ACL_FLOAT16", "mindspore.float16"]
VALUES = np.arange(6, dtype=np.float16).reshape(2, 3)


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "f.yaml").write_text(text, encoding="utf-8")
        return tmp_path / "f.yaml"

    return saved


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_dtype_is_spelled_alike_in_every_file(saved, name):
    path = saved(f"tensors: {{x: {{shape: 2, dtype: {name}}}}}\nops: [{{op: aclnnAbs, inputs: x}}]")
    assert load_workload(path).tensors["x"].layout.dtype.name == "float16"
    path = saved(f"Type,Input Shapes,Input Data Types\nAbs,4,{name}")
    assert (row := read_profile(path)[0]).inputs[0].dtype.name == "float16" and not row.notes
    assert load_product("a2", [f"cube.depth.{name}=64"]).cube.depth["float16"] == 64


def test_float8_as_servers_spell_it():
    assert [dtype_of(n).name for n in ("fp8_e4m3", "fp8_e5m2")] == ["float8_e4m3fn", "float8_e5m2"]


@pytest.mark.parametrize("array", [np.asfortranarray(VALUES), VALUES.astype(">f2", order="F")])
def test_arrays_in_any_order(saved, tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    path = saved("tensors: {x: {file: x.npy}}\nops: [{op: aclnnNeg, inputs: x, outputs: y}]")
    with npusim.Device() as device:
        written = run_workload(load_workload(path), device)
        np.testing.assert_array_equal(device.read(written["y"]), -VALUES)
        np.testing.assert_array_equal(npusim.call("aclnnNeg", array), -VALUES)


def test_a_product_may_quote_its_numbers(saved):
    product = load_product(saved("version: '1'\nextends: a2\nname: '007'\nvector: {cores: '64'}"))
    assert (product.name, product.vector.cores) == ("007", 64)


def test_a_product_key_in_two_spellings_is_repeated(saved):
    with pytest.raises(InputError, match=r"cube\.depth\.float16 is given twice"):
        load_product(saved("extends: a2\ncube: {depth: {fp16: 8, half: 16}}"))


@pytest.mark.parametrize(("other", "duration_us"), [("6.5", 1234), ("6,5", 1.234)])
def test_other_durations_say_what_a_comma_means(saved, other, duration_us):
    text = (
        f"Type;Duration(us);Input Shapes;Input Data Types\nAbs;1,234;4;FLOAT\nAbs;{other};4;FLOAT"
    )
    assert [row.measured_us for row in read_profile(saved(text))] == [duration_us, 6.5]


def profile(saved, duration, *rows):
    header = f"Type,{duration},Input Shapes,Input Data Types,Output Shapes,Output Data Types,Note"
    return read_profile(saved("\n".join([header, "Abs,25,4,FLOAT,4,FLOAT,", *rows])))


@pytest.mark.parametrize(
    ("header", "cell", "durations_us"),
    [
        ("Duration(ms)", "0.5", [25_000, 500]),
        ("Task Duration [ns]", "1500", [0.025, 1.5]),
        ("Duration(us)", "1.5 ms", [25, 1500]),
        ("Duration(us)", "1.260", [25, 1.26]),
        ("Duration(us)", '"1\u00a0899,980"', [25, 1899.98]),
    ],
)
def test_durations_in_any_unit_and_grouping(saved, header, cell, durations_us):
    rows = profile(saved, header, f"Abs,{cell},4,FLOAT,4,FLOAT,")
    assert [row.measured_us for row in rows] == pytest.approx(durations_us)


@pytest.mark.parametrize(
    ("header", "cell", "complaint"),
    [
        ("Duration(us)", '"1,260"', "line 3: the comma or point in '1,260'"),
        ("Duration(us)", "1,260", "line 3: 8 cells under a header of 7"),
        ("Duration", "7", "states no unit"),
        ("Duration(cycles)", "7", "states no unit"),
    ],
)
def test_a_duration_with_two_readings_is_refused(saved, header, cell, complaint):
    with pytest.raises(InputError, match=complaint):
        profile(saved, header, f"Abs,{cell},4,FLOAT,4,FLOAT,")


def test_another_column_shows_the_decimal_mark(saved):
    text = "Type;Duration(us);vec_time(us);Input Shapes\nAbs;6,700;0,5;4"
    assert read_profile(saved(text))[0].measured_us == 6.7


@pytest.mark.parametrize(
    ("last", "duration_us", "is_whole"),
    [
        ("Abs,12", None, False),
        ("Abs,125,4,FLOAT", 125, False),
        ('Abs,125,4,FLOAT,4,FLOAT,"sl', 125, True),
    ],
)
def test_a_last_row_that_is_cut_off_says_so(saved, last, duration_us, is_whole):
    row = profile(saved, "Duration(us)", last)[-1]
    assert "cut off" in row.notes[0]
    assert (row.measured_us, bool(row.inputs)) == (duration_us, is_whole)


@pytest.mark.parametrize(
    "rows",
    [
        "0,1,2\n1.5,3,4\nTotal,4,6",
        "0,1,2\n1.5,3,4\n```",
        "ms,tokens,tokens\n0,1,2\n1500,3,4",
        "0,1,2\n\uff11\uff0e\uff15,3,4",
    ],
)
def test_requests_from_a_spreadsheet(saved, rows):
    requests = read_requests(saved(f"time,prompt,output\n{rows}"))
    assert [(r.arrival_us, r.prompt, r.output) for r in requests] == [(0, 1, 2), (1.5e6, 3, 4)]


def test_a_spreadsheet_date_is_not_taken_for_seconds(saved):
    with pytest.raises(InputError, match=r"line 2: '45246\.76' may be seconds or"):
        read_requests(saved("timestamp,prompt,output\n45246.76,1,2\n45246.77,3,4"))


@pytest.mark.parametrize("padding", ["", " "])
def test_colour_codes_do_not_make_ascii_another_encoding(saved, padding):
    rows = "\x1b[31mAbs\x1b[0m,4,FLOAT\n" * 2
    assert len(read_profile(saved(f"Type,Input Shapes,Input Data Types\n{rows}{padding}"))) == 2


def test_a_full_disk_leaves_an_earlier_output_whole(tmp_path):
    device = npusim.Device()
    save_outputs(device, {"y": device.upload(VALUES)}, tmp_path)
    larger, before = (
        device.upload(np.ones(600, np.float16)),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    with pytest.raises(InputError, match="cannot write it"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, before[1]))
        try:
            save_outputs(device, {"y": larger}, tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), VALUES)
    assert os.listdir(tmp_path) == ["y.npy"]


@pytest.mark.parametrize("values", [np.array(2j), np.ones((0, 3), bool), VALUES.T])
def test_any_output_is_saved_as_it_is(tmp_path, values):
    device = npusim.Device()
    save_outputs(device, {"y": device.upload(values)}, tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), values, strict=True)


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / ("n" * 250)
    path.touch(0o600)
    with replacing(path) as file:
        file.write(b"new")
    assert path.read_bytes() == b"new" and os.stat(path).st_mode & 0o777 == 0o600
