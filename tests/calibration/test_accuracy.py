"""Calibration, on measurements made up from a product whose constants are known."""

import json

import pytest

import npusim
from npusim.cli import main

HEADER = "soc,op,input_shapes,input_dtypes,output_shapes,output_dtypes,cache,duration_us,group"
CARD = {"hbm.efficiency": 0.75, "kernels.Mish.code": "3000 B", "kernels.Mish.instruction_scale": 3}


def run(capsys, *words):
    status = main([str(word) for word in words])
    return status, *capsys.readouterr()


@pytest.fixture
def table(tmp_path):
    lines = [HEADER]
    for op in ("Mish", "Abs"):
        for elements in (1 << 18, 1 << 20, 3 << 21, 1 << 23, 1 << 24):
            device = npusim.Device("a2", overrides=CARD, timing_only=True)
            device.call(f"aclnn{op}", device.empty([elements], "float32"))
            shapes = f"{elements},FLOAT," * 2
            lines.append(f"Ascend910B2,{op},{shapes}cold,{device.trace.total_us},vector")
    path = tmp_path / "card.csv"
    path.write_text("\n".join(lines))
    return path


def test_calibrating_recovers_a_cards_constants(table, capsys):
    output = table.with_name("mine.yaml")
    status, out, _ = run(capsys, "calibrate", table, "--product", "a2", "-o", output, "--json")
    assert status == 0
    assert json.loads(out)["groups"][0]["cross_validated"]["median"] < 3
    product = npusim.load_product(output)
    assert product.hbm.efficiency == pytest.approx(0.75, rel=0.05)
    assert product.kernels["Mish"].instruction_scale == pytest.approx(3, rel=0.1)
    fitted, true = (
        product.fetch_us(each.code_bytes, 1) + each.prologue_cycles / product.clock_mhz
        for each in (product.kernels["Mish"], npusim.load_product("a2", CARD).kernels["Mish"])
    )
    assert fitted == pytest.approx(true, rel=0.25), "durations tell only the sum of the two"
    assert product.marks["hbm.efficiency"].source == "card.csv"
    assert product.marks["kernels.Mish.code"].source == "card.csv"
    for key in ("kernels.Add.code", "cube.unaligned_rate"):
        assert product.marks[key] == npusim.load_product("a2").marks[key], "no row measured it"

    before, after = (
        json.loads(run(capsys, "validate", table, "--product", p, "--json")[1])["groups"][0]
        for p in ("a2", output)
    )
    assert after["npusim"]["p90"] < 5 < before["npusim"]["median"]


def test_a_held_constant_keeps_its_value_and_its_mark(table, tmp_path, capsys):
    command = "calibrate", table, "--product", "a2", "-o", tmp_path / "card.yaml", "--rounds", "1"
    assert run(capsys, *command, "--hold", "hbm.efficiency")[0] == 0
    fitted, shipped = map(npusim.load_product, (tmp_path / "card.yaml", "a2"))
    assert fitted.hbm.efficiency == shipped.hbm.efficiency
    assert fitted.marks["hbm.efficiency"] == shipped.marks["hbm.efficiency"]
    assert fitted.marks["kernels.Mish.code"].source == "card.csv"
    status, _, message = run(capsys, *command, "--hold", "hbm.size")
    assert status == 2 and "--hold hbm.size: give one of" in message


def test_calibrating_never_replaces_the_measurements(table, capsys):
    status, _, message = run(capsys, "calibrate", f"{table}=a2", "--product", "a2", "-o", table)
    assert status == 2 and "would replace the measurements" in message


def test_the_baselines_by_hand(tmp_path, capsys):
    # 8, 16 and 32 MB in 2 us + 1 us a MB: a line fits exactly, and 1.6 TB/s gives 5, 10 and 20 us.
    rows = [f"910b2,Abs,{n}000000,FLOAT,{n}000000,FLOAT,cold,{2 + 8 * n},vector" for n in (1, 2, 4)]
    path, picture = tmp_path / "line.csv", tmp_path / "errors.png"
    path.write_text("\n".join([HEADER, *rows]))
    (entry,) = json.loads(run(capsys, "validate", path, "--json", "--plot", picture)[1])["ops"]
    assert entry["line"]["p90"] == pytest.approx(0, abs=1e-6)
    assert entry["roofline"]["median"] == pytest.approx(100 * (1 - 10 / 18))
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert "roofline" in run(capsys, "validate", path)[1]


def test_a_narrow_terminal_still_names_the_ops(table, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert " Mish " in run(capsys, "validate", table)[1]


def test_measurements_of_another_chip_or_of_none_are_refused(table, tmp_path, capsys):
    status, _, message = run(capsys, "validate", table, "--product", "950")
    assert status == 2 and "no row was measured on 950pr" in message
    profile = tmp_path / "kernel_details.csv"
    profile.write_text("Type,Duration(us),Input Shapes,Input Data Types\nAbs,3.5,4096,FLOAT\n")
    status, _, message = run(capsys, "validate", profile)
    assert status == 2 and "give --product" in message
    assert run(capsys, "validate", f"{profile}=910b4")[0] == 0
