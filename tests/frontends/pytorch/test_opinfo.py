"""A few of PyTorch's OpInfo samples, and that the script which runs them tells what is lacking."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "conformance" / "opinfo.py"


def test_samples_in_every_mode():
    # In a process of its own, because importing OpInfo changes PyTorch's global settings.
    options = "--ops addmm mode native_layer_norm complex --dtypes float16 --samples 2 --refusals"
    done = subprocess.run(
        [sys.executable, SCRIPT, *options.split()], capture_output=True, text=True
    )
    lines = done.stdout.splitlines()
    listed, table = lines[:-6], [line.split() for line in lines[-5:]]
    assert all(int(row[1]) and row[-2:] == ["0", "0"] for row in table), done.stderr
    # npusim has no complex32.
    assert listed and all(line.startswith("lacking: complex,") for line in listed)
    assert done.returncode == 0
