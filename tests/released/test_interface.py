"""Nothing that was released disappears or changes. Additions pass.

interface.json is what release 0.1.0 offered. Only the documented interface is used to look, apart
from `all_ops`. At a new release, once this passes, add what is new to the record with
`python -m tests.released.test_interface`.
"""

import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import npusim
from tests.released.support import (
    ROOT,
    SAMPLES,
    TRACES,
    cli,
    cli_json,
    describe,
    describe_members,
    parameters,
    read_rows,
    write_record,
)

RECORD = Path(__file__).with_name("interface.json")
WORKLOAD = SAMPLES / "workload.yaml"
COMMANDS = "products run exec estimate plan validate calibrate sweep export report"
TABLES = "time_by_op time_by_module time_by_source pipe_utilisation stalls bytes_by_level"
TRACE_METHODS = f"""{TABLES} compare on explain save plot_timeline plot_roofline plot_bandwidth
    plot_buffer_use plot_top_ops plot_products"""
DEVICE_METHODS = "empty upload write read free call"
# Made up. The rows are modelled, generic and carried.
PROFILE = """\
Name,Type,Accelerator Core,Duration(us),Input Shapes,Input Data Types,Output Shapes,\
Output Data Types
mm,MatMulV2,AI_CORE,12.0,"128,256;256,256",FLOAT16;FLOAT16,"128,256",FLOAT16
act,Gelu,AI_VECTOR_CORE,5.0,"128,256",FLOAT16,"128,256",FLOAT16
own,NoSuchKernel,AI_VECTOR_CORE,5.0,"128,256",FLOAT16,"128,256",FLOAT16
sum,hcom_allReduce_,HCCL,50.0,N/A,N/A,N/A,N/A
"""


def flags():
    """What `--help` says of each flag: its values, its choices, its default, and if it's needed."""
    found = {}
    for command in ["", *COMMANDS.split()]:
        usage, _, body = cli(*command.split(), "--help").partition("\n\n")
        needed = usage
        while (shorter := re.sub(r"\[[^\[\]]*\]|\([^()]*\)", "", needed)) != needed:
            needed = shorter
        for spelling, text in re.findall(r"^  (-\S+(?: \S+)*)(.*(?:\n {4,}.*)*)", body, re.M):
            names = re.findall(r"(?:^|, )(--?[\w-]+)", spelling)
            value = spelling.partition(names[-1] + " ")[2]
            facts = ["many values" if "..." in value else "one value" if value else "no value"]
            facts += ["required" if set(names) & set(needed.split()) else "optional"]
            if value.startswith("{"):
                facts += [f"choice {choice}" for choice in value.strip("{}").split(",")]
            facts += [f"default {each}" for each in re.findall(r"\(default: (\S+)\)", text)]
            found |= {" ".join(["npusim", *command.split(), name]): facts for name in names}
    return found


def positionals():
    """As parameters, so that an optional one may be added."""
    found = {}
    for command in COMMANDS.split():
        usage, _, body = cli(command, "--help").partition("\n\n")
        section = body.partition("positional arguments:\n")[2].partition("\n\n")[0]
        found[command] = [
            name
            + (" ..." if f"[{name} ...]" in usage else "")
            + ("=optional" if f"[{name}]" in usage else "")
            for name in re.findall(r"^  (\S+)", section, re.M)
        ]
    return found


@cache
def vendor_run():
    """The vendor's names and `exec --summary`, from a process of their own."""
    with tempfile.TemporaryDirectory() as folder:
        summary = Path(folder, "summary.json")
        script = Path(__file__).with_name("vendor_script.py")
        words = ["exec", "--product", "950", "--summary", summary, script]
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        done = subprocess.run(
            [sys.executable, "-m", "npusim", *words],
            env=os.environ | {"PYTHONPATH": paths},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), json.loads(summary.read_text(encoding="utf-8"))


def add_keys(found, path, value):
    """The keys of each object in a document, by its path."""
    if isinstance(value, list):
        for item in value:
            add_keys(found, f"{path}[]", item)
    elif isinstance(value, dict):
        is_fields = path.endswith(".fields")
        for key, item in value.items():
            # Which kernels have fitted constants is data.
            name = re.sub(r"^kernels\.\w+\.", "kernels.*.", key) if is_fields else key
            if name not in found.setdefault(path, []):
                found[path].append(name)
            add_keys(found, f"{path}.{'*' if is_fields else key}", item)


def json_keys():
    request = ["--prompt", 16, "--output", 4, "--price", 2]
    search = ["plan", "gpt2", *request, "--rate", 5, "--ttft", 1000, "--tpot", 100]
    measurements = SAMPLES / "measurements.csv"
    with tempfile.TemporaryDirectory() as folder:
        profile, bench = Path(folder, "kernel_details.csv"), Path(folder, "bench.csv")
        profile.write_text(PROFILE, encoding="utf-8")
        header, *rows = measurements.read_text(encoding="utf-8").splitlines()
        rows = [f"{header},group", *(f"{row},vector" for row in rows[:3])]
        bench.write_text("\n".join(rows), encoding="utf-8")
        documents = {
            "products": cli_json("products"),
            "products NAME": cli_json("products", SAMPLES / "calibrated-v1.yaml"),
            "run": cli_json("run", WORKLOAD, "--timing-only"),
            "exec --summary": vendor_run()[1],
            "estimate": cli_json("estimate", profile),
            "estimate --from": cli_json(
                "estimate", profile, "--from", "a2", "--product", "a3", "950"
            ),
            "plan search": cli_json(*search),
            "plan missed": cli_json(
                "plan",
                "gpt2",
                *request,
                "--rate",
                5,
                "--ttft",
                0.001,
                "--max-cards",
                1,
                expected_status=1,
            ),
            # The 910b2 lacks float8, which gives a shortfall.
            "plan layout": cli_json(
                *("plan", "gpt2", *request, "--cards", 1, "--tp", 1, "--batch", 2),
                *("--weights", "float8", "--product", "950", "a2"),
            ),
            "plan job": cli_json("plan", WORKLOAD, "--rate", 1000, "--price", 2),
            "validate": cli_json("validate", bench, profile, "--product", "a2"),
            "validate --cross-validate": cli_json(
                "validate", bench, "--product", "a2", "--cross-validate"
            ),
        }
    found = {}
    for name, document in documents.items():
        add_keys(found, f"{name}: $", document)
    return found


def new_trace():
    device = npusim.Device("a2", timing_only=True)
    x = device.empty([64, 64], "float16")
    device.call("aclnnAdds", device.call("aclnnMatmul", x, x), 1.0)
    return device.trace


def python_names():
    found = {f"npusim.{name}": describe(getattr(npusim, name)) for name in npusim.__all__}
    found |= describe_members("Device", npusim.Device("a2", timing_only=True), DEVICE_METHODS)
    trace = new_trace()
    found |= describe_members("Trace", trace, f"{TRACE_METHODS} hazards")
    explanation = npusim.load_trace(TRACES / "matmul-v1.trace").explain()
    answer = npusim.plan(WORKLOAD, rate=1000)
    found |= describe_members("Answer", answer, "plans shortfalls plot")
    for prefix, owner, names in [
        ("Explanation", explanation, "cause path_us sources_us suggestions"),
        ("Suggestion", explanation.suggestions[0], "overrides tiling duration_us gain"),
    ]:
        found |= {f"{prefix}.{name}": "exists" for name in names.split() if hasattr(owner, name)}
    return found


def acl_names():
    """The classes are opaque handles, which only the `aclCreate` calls make."""
    values = {name: getattr(npusim.acl, name) for name in dir(npusim.acl)}
    return {
        name: "exists" if inspect.isclass(value) else describe(value)
        for name, value in values.items()
        if name.startswith(("acl", "ACL"))
    }


def vendor_names():
    return vendor_run()[0]


def ops():
    from npusim.ops.registry import all_ops

    return {name: parameters(op.signature) for name, op in sorted(all_ops().items())}


def columns():
    trace = new_trace()
    frames = {name: getattr(trace, name) for name in ("ops", "kernels", "instructions")}
    frames |= {name: getattr(trace, name)() for name in TABLES.split()}
    frames["compare"] = trace.compare(trace.on("950"))
    frames["npusim.sweep"] = npusim.sweep(WORKLOAD, {"l2.size": ["96MiB"]}, jobs=1)
    found = {
        name: [*(f"index {level}" for level in frame.index.names if level), *frame.columns]
        for name, frame in frames.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        sweep, export = Path(folder, "sweep.csv"), Path(folder, "export.csv")
        cli("sweep", WORKLOAD, "--vary", "l2.size=96MiB", "--jobs", 1, "-o", sweep)
        cli("export", TRACES / "matmul-v1.trace", "--format", "csv", "-o", export)
        found["sweep CSV"] = list(read_rows(sweep)[0])
        found["export CSV"] = list(read_rows(export)[0])
    return found


def keeps_all(released, now):
    return set(released) <= set(now)


def keeps_order(released, now):
    return [item for item in now if item in released] == released


def keeps_flag(released, now):
    return keeps_all([fact for fact in released if fact != "required"], now)


def keeps_calls(released, now):
    """The same parameters, and any new ones are optional and move none that has a position."""
    if not (isinstance(released, list) and isinstance(now, list)):
        return released == now
    placed = [each for each in released if not each.startswith((":", "**"))]
    added = [each for each in now if each not in released]
    return (
        keeps_order(released, now)
        and now[: len(placed)] == placed
        and all("=" in each or each.startswith("*") for each in added)
    )


SECTIONS = {
    "flags": (flags, keeps_flag),
    "positionals": (positionals, keeps_calls),
    "json": (json_keys, keeps_all),
    "python": (python_names, keeps_calls),
    "acl": (acl_names, keeps_calls),
    "vendor": (vendor_names, keeps_calls),
    "ops": (ops, keeps_calls),
    "columns": (columns, keeps_order),
}


@pytest.mark.parametrize("section", SECTIONS)
def test_what_was_released_is_kept(section):
    look, keeps = SECTIONS[section]
    released, now = json.loads(RECORD.read_text(encoding="utf-8"))[section], look()
    faults = [
        f"{name}\n  released: {value}\n  now:      {now.get(name, 'gone')}"
        for name, value in released.items()
        if name not in now or not keeps(value, now[name])
    ]
    if section == "flags":
        faults += [
            f"{name} is new and required"
            for name, facts in now.items()
            if name not in released and "required" in facts
        ]
    assert released
    assert not faults, "\n".join(faults)


def test_a_refused_call_raises_the_documented_error():
    from npusim.base.errors import RefusedError

    with npusim.Device("a2") as device, pytest.raises(RefusedError) as caught:
        npusim.call("aclnnAdd", np.ones(2, np.float32), np.ones(3, np.float32))
    assert caught.value.status == 161002
    assert isinstance(caught.value, ValueError)
    assert isinstance(caught.value, npusim.NpusimError)
    assert "aclnnAdd" not in list(device.trace.ops["op"])


def test_plan_takes_the_commands_options_as_keywords():
    """Its signature hides them in `**options`."""
    request = {"prompt": 16, "output": 4, "weights": "float16", "kv_cache": "float16"}
    request |= {"reserve": 0.2, "overhead": 1, "price": 2}
    targets = {"rate": 5, "seed": 1, "ttft": 1000, "tpot": 100, "percentile": 90, "max_cards": 8}
    assert npusim.plan("gpt2", **request, **targets).plans
    assert npusim.plan("gpt2", **request, cards=1, tp=1, pp=1, ep=1, batch=2).plans
    assert npusim.plan(WORKLOAD, rate=1000, utilisation=0.5).plans


@pytest.mark.parametrize(
    ("now", "is_kept"),
    [
        ("a b=1 :c=2 **rest", True),
        ("a b=1 new=0 :c=2 :newer=0 **rest", True),
        ("a new=0 b=1 :c=2 **rest", False),
        ("a b=1 :c=2 :new **rest", False),
        ("a b=2 :c=2 **rest", False),
        ("a :b=1 :c=2 **rest", False),
        ("renamed b=1 :c=2 **rest", False),
        ("a b=1 :c=2", False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(now, is_kept):
    assert keeps_calls(["a", "b=1", ":c=2", "**rest"], now.split()) == is_kept


if __name__ == "__main__":
    write_record(RECORD, {section: look() for section, (look, _) in SECTIONS.items()})
