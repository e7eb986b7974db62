"""A few of PyTorch's OpInfo samples, and that the script which runs them can tell a fault."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "conformance" / "opinfo.py"


def test_samples_in_every_mode():
    # In a process of its own, because importing OpInfo changes PyTorch's global settings.
    options = "--ops addmm mode native_layer_norm complex --dtypes float16 --samples 2"
    done = subprocess.run(
        [sys.executable, SCRIPT, *options.split()], capture_output=True, text=True
    )
    lines = done.stdout.splitlines()
    faults, table = lines[:-6], [line.split() for line in lines[-5:]]
    assert all(int(passed) and not int(wrong) for _, passed, _, wrong, _ in table), done.stderr
    # npusim has no complex32.
    assert faults and all(fault.startswith("crashed: complex,") for fault in faults)
    assert done.returncode == 1
