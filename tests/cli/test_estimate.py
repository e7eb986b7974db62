import csv
import gzip
import json
from pathlib import Path

import pytest

from npusim.cli import main
from npusim.frontends.profile import estimating, read_profile

HEADER = (
    "Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,Input Data Types,"
    "Input Formats,Output Shapes,Output Data Types,Output Formats\n"
)


def line(kind="TensorMove", shape="2048,2048", dtype="FLOAT", us="40.5", name="k", task="AI_CORE"):
    side = f'"""{shape}""",{dtype},ND' if shape else "N/A,N/A,N/A"
    return f"{name},{kind},{task},N/A,{us},{side},{side}\n"


MIXED = HEADER + line() + line("hcom_allReduce_", "", us="900") + line("Mine", "512,64", us="7")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def estimate(capsys):
    def run(text, *flags):
        Path("p.csv").write_text(text)
        assert main(["estimate", "p.csv", "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def times(document):
    return [op["duration_us"] for op in document["ops"]]


def test_each_row_gives_an_entry_in_order(estimate):
    document = estimate(MIXED)
    assert [(op["op"], op["basis"], op["measured_us"]) for op in document["ops"]] == [
        ("TensorMove", "modelled", 40.5),
        ("hcom_allReduce_", "carried", 900),
        ("Mine", "generic", 7),
    ]
    assert document["carried_us"] == 900
    assert document["total_us"] == pytest.approx(sum(times(document)))
    assert sum(document["basis_share"].values()) == pytest.approx(1)
    assert all({"cycles", "block_dim", "bound", "pipe_busy"} < set(op) for op in document["ops"])
    assert any("No measurement" in note for note in document["ops"][2]["notes"])


def test_a_kernel_with_constants_is_calibrated(estimate):
    assert estimate(MIXED, "--set", "kernels.Mine.startup=1us")["ops"][2]["calibrated"]


def test_an_estimate_does_not_depend_on_the_duration(estimate):
    timed, untimed = estimate(HEADER + line()), estimate(HEADER + line(us="N/A"))
    assert times(timed) == times(untimed)
    assert "measured_us" not in untimed["ops"][0]


def test_from_scales_by_the_simulated_ratio(estimate):
    a2, other = map(times, estimate(MIXED, "--product", "a2", "950"))
    same, scaled = estimate(MIXED, "--product", "a2", "--product", "950", "--from", "a2")
    assert times(same) == [40.5, 900, 7]
    assert times(scaled) == pytest.approx([40.5 * other[0] / a2[0], 900, 7 * other[2] / a2[2]])
    assert scaled["ops"][0]["kernels"][0]["duration_us"] == pytest.approx(times(scaled)[0])


@pytest.mark.parametrize("product", ["a2", "910b3", "950"])
def test_a_row_s_only_kernel_has_the_row_s_scaled_interval(estimate, product):
    row = estimate(MIXED, "--product", product, "--from", "a2")["ops"][0]
    (kernel,) = row["kernels"]
    assert row["duration_us"] != pytest.approx(row["simulated_us"], rel=0.1)
    assert [kernel["low_us"], kernel["high_us"]] == pytest.approx([row["low_us"], row["high_us"]])


def test_set_leaves_the_measured_product_alone(estimate):
    assert times(estimate(MIXED, "--from", "a2", "--set", "hbm.bandwidth=0.2TB/s"))[0] > 80


def test_a_row_finds_the_last_one_s_output_in_l2_but_a_cold_table_row_does_not(estimate):
    first, second = estimate(HEADER + line() * 2)["ops"]
    assert (first["hbm_read_bytes"], second["hbm_read_bytes"]) == (pytest.approx(16 << 20), 0)
    table = "op,input_shapes,input_dtypes,output_shapes,output_dtypes,cache\n" + "".join(
        f"TensorMove,4194304,FLOAT,4194304,FLOAT,{cache}\n" for cache in ("cold", "cold", "warm")
    )
    assert times(estimate(table)) == pytest.approx(
        [op["duration_us"] for op in (first, first, second)]
    )


@pytest.mark.parametrize(
    ("odd", "basis"),
    [
        (line(shape="-1,8"), "carried"),
        (line(shape="4,x"), "carried"),
        (line(shape="9" * 40), "carried"),
        (line(shape="1000000,1000000"), "modelled"),
        (line(shape="0,4"), "modelled"),
        (line(dtype="65534"), "modelled"),
        (line(us="nan"), "modelled"),
        (line(task="AI_CPU"), "carried"),
        (line("MoeDistributeDispatchV2"), "carried"),
        (line("TransData"), "generic"),
        ("short,Add\n", "carried"),
        ('"open quote,Add\n', "carried"),
    ],
)
def test_an_odd_row_loses_no_other(estimate, odd, basis):
    ops = estimate(HEADER + line() + odd + line())["ops"]
    assert [op["basis"] for op in ops] == ["modelled", basis, "modelled"]


def test_a_row_that_its_kernel_refuses_is_timed_as_generic(estimate):
    last = estimate(MIXED.replace("Mine", "Conv2D"))["ops"][2]
    assert last["basis"] == "generic"
    assert any("does not fit" in note for note in last["notes"])


def test_a_bug_in_a_reader_is_not_hidden(estimate, monkeypatch):
    monkeypatch.setattr(estimating, "reader_of", lambda kernel: lambda placed: None + 1)
    with pytest.raises(TypeError):
        estimate(MIXED)


def test_a_row_that_lost_a_cell_keeps_its_shapes_and_no_duration():
    Path("p.csv").write_text(HEADER + line().replace("N/A,", ""))
    (row,) = read_profile("p.csv")
    assert (row.inputs[0].shape, row.measured_us) == ((2048, 2048), None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_file_as_a_spreadsheet_saves_it(encoding):
    text = "性能数据\n\nNAME;TYPE;Duration (us);input shapes;input data types\n;;us;;\n"
    text += '\'=矩阵乘法算子;Add;1.234,5;"4,8;8";"FLOAT;DT_BF16"\n;;;;\nTotal;;1.234,5;;\n'
    Path("p.csv").write_bytes(text.encode(encoding))
    (row,) = read_profile("p.csv")
    assert (row.name, row.measured_us) == ("=矩阵乘法算子", 1234.5)
    assert [operand.size_bytes for operand in row.inputs] == [128, 16]


def test_a_folder_gives_its_one_profile(capsys):
    for rank, status in enumerate([0, 2]):
        Path(f"out/{rank}").mkdir(parents=True)
        Path(f"out/{rank}/kernel_details.csv.gz").write_bytes(gzip.compress(MIXED.encode()))
        Path(f"out/{rank}/op_summary_1.csv").write_text(HEADER)
        assert main(["estimate", "out"]) == status
    assert "holds 2 profiles" in capsys.readouterr().err


@pytest.mark.parametrize("text", [HEADER, HEADER + line(shape=""), "Name,Duration(us)\nk,3\n"])
def test_a_file_without_shapes_says_how_to_record_them(capsys, text):
    Path("p.csv").write_text(text)
    assert main(["estimate", "p.csv"]) == 2
    assert "record_shapes=True" in capsys.readouterr().err


def test_the_table_shows_products_side_by_side_and_carried_time_apart(capsys):
    Path("p.csv").write_text(MIXED)
    assert main(["estimate", "p.csv", "--product", "a2", "950dt"]) == 0
    compute, rest = capsys.readouterr().out.split("Carried as measured")
    assert compute.splitlines()[1].split()[3:9] == ["910b2", "80%", "in", "950dt", "80%", "in"]
    assert "hcom" not in compute
    assert all(
        word in rest for word in ("900.0", "Evidence for 950dt", "No measurement", "Assumed")
    )


def test_every_sample_profile_is_read_whole(shared):
    shapeless = ("alexnet-train-level0.csv", "synthetic-minimal.csv", "hbm-read-910b3.csv")
    with open(shared / "profiles/index.csv") as index:
        for sample in csv.DictReader(index):
            path = shared / "profiles" / sample["file"]
            if path.name in shapeless:
                assert main(["estimate", str(path)]) == 2
            else:
                rows = read_profile(path)
                assert len(rows) == int(sample["rows"])
                assert not [row.problem for row in rows if row.problem]
