"""What the tests of the released interface share. It imports nothing from inside npusim."""

import csv
import inspect
import io
import json
import runpy
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
SAMPLES, TRACES = ROOT / "samples", ROOT / "traces"


def cli(*words, expected_status=0):
    """The output of `python -m npusim WORDS`, run in this process for speed."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["npusim", *map(str, words)]),
        mock.patch.dict("os.environ", COLUMNS="1000", NO_COLOR="1", PYTHON_COLORS="0"),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            runpy.run_module("npusim", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
    assert status == expected_status, f"npusim {' '.join(map(str, words))}: {err.getvalue()}"
    return out.getvalue()


def cli_json(*words, expected_status=0):
    return json.loads(cli(*words, "--json", expected_status=expected_status))


def read_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def parameters(signature):
    """Each parameter as `name` or `name=default`, after a mark of its kind.

    `/name` is positional only, `:name` keyword only, and `*name` and `**name` as in Python.
    """
    marks = {"POSITIONAL_ONLY": "/", "KEYWORD_ONLY": ":", "VAR_POSITIONAL": "*"}
    marks |= {"POSITIONAL_OR_KEYWORD": "", "VAR_KEYWORD": "**"}
    return [
        marks[p.kind.name] + p.name + ("" if p.default is p.empty else f"={_default(p.default)}")
        for p in signature.parameters.values()
    ]


def _default(value):
    # A function's repr holds its address.
    return "<function>" if inspect.isroutine(value) else repr(value)


def describe(value):
    """A callable's parameters, a constant's value, or only that the name exists."""
    if isinstance(value, int | str):
        return value
    if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
        return parameters(inspect.signature(value))
    return "exists"


def describe_members(prefix, owner, names):
    found = {}
    for name in names.split():
        value = owner
        for part in name.split("."):
            value = getattr(value, part, None)
        if value is not None:
            found[f"{prefix}.{name}"] = describe(value)
    return found


def write_record(path, sections):
    """JSON with one line for each entry."""
    blocks = []
    for section, entries in sections.items():
        lines = (f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        blocks.append(f"  {json.dumps(section)}: {{\n" + ",\n".join(lines) + "\n  }")
    path.write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")
