"""Output files are written whole even when nobody reads the terminal's streams."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from npusim import load_trace

WORKLOAD = "tensors: {x: {shape: [64], dtype: float16}}\nops: [{op: aclnnAdd, inputs: [x, x]}]"
SCRIPT = """
import sys, numpy as np, torch_atb
param = torch_atb.ElewiseParam(torch_atb.ElewiseParam.ElewiseType.ELEWISE_ADD)
add, x = torch_atb.Operation(param), np.ones(4, np.float16)
for stream in (sys.stdout, sys.stderr, sys.__stdout__):
    print("a line", file=stream, flush=True)
    add.forward([x, x])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("w.yaml").write_text(WORKLOAD)
    Path("s.py").write_text(SCRIPT)


def unread(words, *python_flags):
    """The exit status of `npusim WORDS 2>&1 | head -0`."""
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, *python_flags, "-m", "npusim", *words.split()]
    with open(writer, "wb") as pipe:
        return subprocess.run(command, stdout=pipe, stderr=pipe, timeout=300).returncode


@pytest.mark.parametrize(
    ("words", "files"),
    [
        ("run w.yaml --trace t --save-outputs out", ["t", "out"]),
        ("sweep w.yaml --vary vector.cores=8,16 --jobs 1 -o r.csv", ["r.csv", "r.png"]),
    ],
)
def test_every_file_is_written(words, files):
    assert unread(words) == 141
    assert all(map(os.path.exists, files))


@pytest.mark.parametrize("flags", [(), ("-u",)])
def test_a_script_runs_to_its_end_for_its_files(flags):
    assert unread("exec --summary s.json --trace t s.py", *flags) == 141
    assert len(json.loads(Path("s.json").read_text())["ops"]) == len(load_trace("t").calls) == 3


def test_a_script_with_no_files_to_write_ends_with_its_reader():
    Path("s.py").write_text("while True: print('y')")
    assert unread("exec s.py") == 141


def test_a_failure_keeps_its_status():
    Path("s.py").write_text("print('y'); raise SystemExit(7)")
    assert unread("exec --summary s.json s.py") == 7
    assert unread("run missing.yaml") == 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_standard_output_is_reported_after_the_files():
    command = [sys.executable, "-m", "npusim", "run", "w.yaml", "--trace", "t"]
    with open("/dev/full", "wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.endswith("No space left on device\n")
    assert load_trace("t").calls
