import json
import os
import subprocess
import sys
import textwrap

import pytest

from npusim import load_trace
from npusim.cli import main
from npusim.device import device

ADD = """
import numpy as np, torch_atb
param = torch_atb.ElewiseParam(torch_atb.ElewiseParam.ElewiseType.ELEWISE_ADD)
add, x = torch_atb.Operation(param), np.ones(4, np.float16)
"""
UNSYNCED = """
from npusim.base.dtypes import FLOAT16
from npusim.base.tensor import Space
from npusim.device import current_device
from npusim.program import BlockGroup, Copy, Program, BufferAllocator
device = current_device()
x, y = device.empty([4096], FLOAT16), device.empty([64], FLOAT16)
buffer = BufferAllocator().add("tile", Space.UB, FLOAT16, 4096)
stream = [
    Copy(buffer.tile((4096,)), x, source="k.py:7"),
    Copy(y, buffer.tile((64,)), source="k.py:8"),
]
device.launch(Program("mine", "vector", [BlockGroup([0], lambda _: stream)], [x], [y], [buffer]))
"""


@pytest.fixture(autouse=True)
def own_process(tmp_path, monkeypatch):
    """exec gives the process over to the script, so all that it changes is put back."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("argv", "path", "meta_path"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(device, "_default", [])
    yield
    sys.modules.pop("torch_atb", None)


def execute(text, *options):
    with open("s.py", "w") as file:
        file.write(text)
    return main(["exec", *options, "s.py"])


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_the_vendors_example_runs_as_it_stands(tmp_path):
    script = """
        import torch, torch_atb
        a = torch.randn(2, 3, dtype=torch.float16).npu()
        b = torch.randn(2, 3, dtype=torch.float16).npu()
        kind = torch_atb.ElewiseParam.ElewiseType.ELEWISE_ADD
        (c,) = torch_atb.Operation(torch_atb.ElewiseParam(elewise_type=kind)).forward([a, b])
        import torch_npu
        print(c.device, torch.equal(c.cpu(), a.cpu() + b.cpu()), torch_npu.npu.is_available())
    """
    (tmp_path / "s.py").write_text(textwrap.dedent(script))
    result = python("-m", "npusim", "exec", "s.py")
    assert (result.returncode, result.stdout) == (0, "npu:0 True True\n"), result.stderr
    for text in ("ELEWISE_ADD", "Elapsed:", "100% modelled", "s.py:6"):
        assert text in result.stderr


def test_install_does_not_import_torch():
    script = (
        "import npusim, sys; device = npusim.install('950')\n"
        f"{ADD}print(add.forward([x, x])[0], device.trace.calls[0].op, 'torch' in sys.modules)"
    )
    assert python("-c", script).stdout == "[2. 2. 2. 2.] ELEWISE_ADD False\n"


@pytest.mark.parametrize("target", [["lib/s.py"], ["-m", "lib.s"]])
def test_a_script_sees_what_python_would_show_it(tmp_path, capsys, target):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "s.py").write_text(
        "import sys, __main__\n"
        "print(sys.argv, sys.path[0], __name__, __file__, __package__, __main__.sys is sys)"
    )
    own = ["--product", "x", "--t", "--", "-h", "-m", ""]
    assert main(["exec", "--product", "950", *target, *own]) == 0
    assert capsys.readouterr().out == python(*target, *own).stdout
    sys.modules.pop("lib", None)


@pytest.mark.parametrize(
    ("text", "status", "shown"),
    [
        ("raise SystemExit(7)", 7, ""),
        ("raise SystemExit", 0, ""),
        ("raise SystemExit('no luck')", 1, "no luck"),
        ("raise KeyboardInterrupt", 130, "KeyboardInterrupt"),
        ("def (", 1, "SyntaxError"),
        ("import torch_atb.absent", 1, "No module named 'torch_atb.absent'"),
    ],
)
def test_the_exit_status_is_the_scripts(capsys, text, status, shown):
    assert execute(text) == status
    assert shown in capsys.readouterr().err


def test_a_failed_script_shows_its_own_frames_and_leaves_its_results(tmp_path, capsys):
    (tmp_path / "elsewhere").mkdir()
    script = f"{ADD}import os; os.chdir('elsewhere')\nadd.forward([x, x])\nadd.forward([x])"
    options = ["--summary", "s.json", "--trace", "t", "--timing-only", "--set", "vector.cores=2"]
    assert execute(script, *options) == 1
    error = capsys.readouterr().err
    assert error.count('File "') == 1
    assert 's.py", line 7' in error
    assert "RuntimeError: call operation_->InferShape fail" in error
    summary, trace = json.loads((tmp_path / "s.json").read_text()), load_trace(tmp_path / "t")
    assert [op["op"] for op in summary["ops"]] == ["ELEWISE_ADD"]
    assert (trace.timing_only, trace.product.vector.cores) == (True, 2)


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--strict"], 1)])
def test_a_hazard_is_a_warning_unless_strict(capsys, options, status):
    assert execute(UNSYNCED, *options) == status
    table, _, hazards = capsys.readouterr().err.partition("warning: hazard in mine")
    assert table.index("kernel line") < table.index("k.py:7") < table.index("k.py:8")
    assert "k.py:8" in hazards


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ([], "name a script"),
        (["absent.py"], "absent.py: no such script"),
        (["-m", "absent"], "No module named absent"),
        (["--product", "nope", "s.py"], "nope"),
        (["--trace", "s.py", "s.py"], "would replace the script"),
        (["--summary", ".", "s.py"], "is a folder"),
        (["--summary", "s.py/x.json", "s.py"], "cannot write"),
    ],
)
def test_bad_input_stops_before_the_script_runs(tmp_path, capsys, arguments, shown):
    (tmp_path / "s.py").write_text("print('ran')")
    assert main(["exec", *arguments]) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert shown in output.err


def test_stand_ins_are_listed_unless_strict(tmp_path):
    (tmp_path / "s.py").write_text(
        "import torch\nx = torch.randn(4, device='npu')\nfor _ in range(3): x.sum().item()"
    )
    command = "-m", "npusim", "exec", "--timing-only", "--summary", "s.json"
    result = python(*command, "s.py")
    assert (result.returncode, result.stderr.count("s.py:3 reads values")) == (0, 1)
    assert "stand-in values read at" in result.stderr
    (read,) = json.loads((tmp_path / "s.json").read_text())["stand_ins"]
    assert (read["source"], read["dtype"], read["count"]) == (f"{tmp_path}/s.py:3", "float32", 3)
    result = python(*command, "--strict", "s.py")
    assert result.returncode == 1 and "holds no values" in result.stderr


def test_a_child_gets_a_like_device_and_keeps_its_site(tmp_path, monkeypatch, capfd):
    (tmp_path / "sitecustomize.py").write_text("print('site')")
    (tmp_path / "mine.yaml").write_text("extends: 910b4")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    child = (
        "import sys; print('npusim' in sys.modules); import torch_atb, npusim.device\n"
        "d = npusim.device.current_device(); print(d.product.name, d.product.cube.cores)"
    )
    script = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], cwd='/')"
    assert execute(script, "--product", "mine.yaml", "--set", "cube.cores=10") == 0
    assert capfd.readouterr().out == "site\nFalse\nmine 10\n"


@pytest.mark.parametrize("line", ["import torch_atb.nothing", "from torch_atb import nothing"])
def test_a_missing_module_is_blamed_on_npusim(capsys, line):
    probe = "import importlib.util; print(importlib.util.find_spec('torch_atb.nothing'))\n"
    assert execute(probe + line) == 1
    printed = capsys.readouterr()
    assert printed.out == "None\n" and "npusim lacks torch_atb.nothing" in printed.err
