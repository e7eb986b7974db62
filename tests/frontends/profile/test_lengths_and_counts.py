"""What a row's shapes cannot tell: sequence lengths, and how often it ran."""

import json

import pytest

from npusim.cli import main

HEADER = "Type,Count,Start Time(us),Duration(us),Input Shapes,Input Data Types,Output Shapes,"
HEADER += "Output Data Types\n"
HALVES = "FLOAT16;FLOAT16;FLOAT16"
PAGED = f'"12,32,128;3000,128,512;3000,128,512;12;12,288",{HALVES};INT64;INT32,"12,32,128",FLOAT16'
ABS = '"4096,512",FLOAT16,"4096,512",FLOAT16'


def packed(sequences):
    shapes = "8192,4,128;" * 3
    return f'"{shapes}{sequences};{sequences}",{HALVES};INT64;INT64,"8192,4,128",FLOAT16'


@pytest.fixture
def estimate(tmp_path, capsys):
    def run(rows, *flags):
        path = tmp_path / "rows.csv"
        path.write_text(HEADER + "\n".join(rows))
        assert main(["estimate", str(path), "--json", *map(str, flags)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def attention(operands, duration_us=46):
    return [f"FusedInferAttentionScore,1,,{duration_us},{operands}"]


@pytest.mark.parametrize("operands", [PAGED, packed(8)])
def test_attention_without_lengths_is_carried(estimate, operands):
    (op,) = estimate(attention(operands))["ops"]
    assert (op["basis"], op["duration_us"]) == ("carried", 46)
    assert "--context" in op["reason"]


def test_paged_attention_reads_the_tokens_that_it_is_told(estimate):
    (op,) = estimate(attention(PAGED), "--context", 1024)["ops"]
    assert op["basis"] == "modelled"
    assert op["cube_flops"] == 4 * 12 * 32 * 128 * 1024


@pytest.mark.parametrize(("sequences", "flags"), [(8, ["--context", 1024]), (1, [])])
def test_packed_sequences_attend_only_to_themselves(estimate, sequences, flags):
    (op,) = estimate(attention(packed(sequences)), *flags)["ops"]
    assert op["cube_flops"] == 4 * 4 * 128 * 8192 * (8192 // sequences)


@pytest.mark.parametrize("operands", [PAGED, packed(8)])
def test_lengths_are_inferred_from_the_measured_time(estimate, operands):
    told = estimate(attention(operands), "--context", 1024)["ops"][0]
    (op,) = estimate(attention(operands, told["duration_us"]), "--from", "a2")["ops"]
    assert op["cube_flops"] == told["cube_flops"]
    assert op["duration_us"] == op["low_us"] == op["high_us"] == pytest.approx(told["duration_us"])


def test_a_context_must_be_positive(tmp_path, capsys):
    assert main(["estimate", str(tmp_path), "--context", "0"]) == 2
    assert "--context 0" in capsys.readouterr().err


def test_a_collective_that_is_listed_twice_counts_once(estimate):
    rows = ["HcomAllReduce,1,1000,100,,,,"] * 2 + ["HcomAllReduce,1,2000,100,,,,"]
    document = estimate([*rows, f"Abs,1,3000,25,{ABS}"], "--from", "a2")
    assert [op["duration_us"] for op in document["ops"]] == pytest.approx([100, 0, 100, 25])
    assert document["total_us"] == pytest.approx(225)


def test_a_count_weighs_its_row_and_its_interval(estimate):
    once, often = (estimate([f"Abs,{n},,9,{ABS}", f"hcom_send,{n},,5,,,,"]) for n in (1, 40))
    assert once["total_low_us"] < once["total_us"] < once["total_high_us"]
    for key in ("total_us", "total_low_us", "total_high_us", "carried_us"):
        assert often[key] == pytest.approx(40 * once[key])
