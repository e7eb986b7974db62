import json
import os
import subprocess
import sys

import numpy as np
import pytest

from npusim.cli import main, progress, run
from npusim.product.names import shipped_names


@pytest.fixture(autouse=True)
def terminal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize("product", [name for name in shipped_names() if name != "910"])
def test_the_default_workload_runs_on_every_product_with_its_ops(capsys, product):
    assert main(["run", "--product", product, "--timing-only", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["product"], document["hazards"]) == (product, [])
    assert document["total_us"] == pytest.approx(sum(op["duration_us"] for op in document["ops"]))
    assert {"op", "cycles", "block_dim", "bound", "basis", "pipe_busy"} < set(document["ops"][0])


def test_a_trace_never_replaces_its_workload(tmp_path, capsys):
    text = "tensors: {x: {shape: [8], dtype: float16}}\nops: [{op: aclnnAbs, inputs: [x]}]"
    (tmp_path / "w.yaml").write_text(text)
    assert main(["run", "w.yaml", "--trace", "w.yaml"]) == 2
    assert "would replace the workload" in capsys.readouterr().err
    assert (tmp_path / "w.yaml").read_text() == text


def test_from_a_users_file_to_outputs_and_perfetto(tmp_path, capsys):
    np.save("x.npy", np.array([1, 2, 3], np.float16))
    (tmp_path / "w.yaml").write_text(
        "tensors: {x: {file: x.npy}}\nops: [{op: aclnnInplaceAdds, inputs: [x], other: 2}]"
    )
    assert main(["run", "w.yaml", "--save-outputs", "out", "--trace", "t.trace"]) == 0
    assert "100% modelled" in capsys.readouterr().out
    assert np.load("out/x.npy").dtype == np.float16 and np.load("out/x.npy").tolist() == [3, 4, 5]
    assert main(["export", "t.trace", "--format", "perfetto", "-o", "t.json"]) == 0
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert main(["export", "t.trace", "-o", "t.trace"]) == 2


def test_products_shows_marks_and_overrides(capsys):
    assert main(["products", "a2", "--set", "l2.size=1MiB", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["l2_bytes"] == 2**20
    assert [document["fields"][k]["mark"] for k in ("l2.size", "clock")] == ["assumed", "published"]


@pytest.mark.parametrize("argv", ["products", "products 950", "run --timing-only"])
def test_tables_fit_80_columns(capsys, argv):
    assert main(argv.split()) == 0
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 80 and "\u2026" not in out


def test_names_are_not_markup(tmp_path, capsys):
    (tmp_path / "p.yaml").write_text("extends: a2\nname: '[/b]:smile:'")
    assert main(["products", "p.yaml"]) == 0
    assert "[/b]:smile:" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("run absent.yaml --json", "cannot read"),
        ("run --product 310p", "not modelled"),
        ("run --product 910", "910 has no ForeachAddcdivScalar"),
        ("run --set l2.size=3", "no unit"),
        ("run --timing-only --save-outputs out", "drop one"),
        ("export absent -o x", "cannot read"),
        ("rnu", "invalid choice"),
    ],
)
def test_bad_input_gives_status_2(capsys, argv, message):
    assert main(argv.split()) == 2
    out, err = capsys.readouterr()
    assert not out and message in err


def test_a_program_that_fails_gives_status_1(tmp_path, capsys):
    (tmp_path / "w.yaml").write_text(
        "tensors: {x: {shape: [1e8], dtype: float32}}\n"
        "ops: [{op: aclnnInplaceAdds, inputs: [x], other: 2, tile_elements: 1000000}]"
    )
    assert main(["run", "w.yaml", "--timing-only"]) == 1
    assert "overflows UB" in capsys.readouterr().err


def test_ctrl_c_gives_status_130(monkeypatch):
    def interrupt(path):
        raise KeyboardInterrupt

    monkeypatch.setattr(run.workload, "load_workload", interrupt)
    assert main(["run"]) == 130


def test_progress_stays_off_standard_output(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LINE_EVERY_S", 0)
    assert main(["run", "--timing-only", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out) and "1/5: aclnnInplaceAdds" in err


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "npusim", "products"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_light_commands_import_no_heavy_library():
    script = (
        "import sys; from npusim.cli import main; main(['--help']); main(['products']);"
        "assert not {'pandas', 'torch', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
