"""Compares the planner with published times of whole models.

Usage: python conformance/whole_models.py FOLDER [GROUP...]

FOLDER holds e2e.csv and serving.csv. Each row becomes the options of `npusim plan`.
"""

import argparse
import csv
import re
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

import npusim
from npusim.planning.models.configs import preset_names

# Qwen3.6-27B has the dimensions of Qwen3.5-27B.
PRESETS = {
    "deepseek-v3.2-exp": "deepseek-v3.2",
    "qwen2.5-14b-instruct": "qwen2.5-14b",
    "qwen3.6-27b-w8a8": "qwen3.5-27b",
}

TARGETS = {
    **dict.fromkeys(("llama-prefill", "llama-decode"), (max, 0.12)),
    "hust-tpot": (max, 0.10),
    "hust-ttft": (max, 0.15),
    "prefill-long": (median, 0.20),
    "experts": (median, 0.25),
}


class Case(NamedTuple):
    group: str
    model: str
    product: str
    options: tuple
    key: str
    measured_ms: float


def read_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    named = [
        row | {"model": PRESETS.get(row["model"].lower(), row["model"].lower())} for row in rows
    ]
    return [row for row in named if row["model"] in preset_names()]


def dtypes(precision):
    """A row that states none is of a model that is served in W8A8. HiF8 is timed as float8."""
    if precision in ("FP16", "BF16"):
        return {"weights": precision}
    if "MXFP4" in precision:
        return {"weights": "float8", "expert_weights": "mxfp4", "kv_cache": "float8"}
    experts = {"expert_weights": "w4a8"} if "W4A8" in precision else {}
    return {"weights": "int8"} | experts | ({"kv_cache": "int8"} if "C8" in precision else {})


def offline_case(row):
    """Where a row states no layout, attention is data-parallel and the experts are on all chips."""
    chips = int(row["dies"] or row["cards"])
    sizes = {name: int(n) for name, n in re.findall(r"(tp|pp|ep)=(\d+)", row["parallel"])}
    options = (sizes or {"ep": chips}) | dtypes(row["precision"])
    options |= {"batch": int(row["batch"]), "prompt": int(row["input_len"])}
    options["output"] = int(row["output_len"] or 2)
    if drafts := int(row["draft_tokens"] or 0):
        accepted = float(re.search(r"([\d.]+) of \d drafts? accepted", row["note"])[1])
        options |= {"draft_tokens": drafts, "acceptance": accepted / drafts}
    if "forced even" in row["note"]:
        options["expert_skew"] = 0
    if "mode eager" in row["note"]:
        options["host"] = "eager"
    group = f"llama-{row['phase']}" if "llama" in row["model"] else "experts"
    key = "ttft_ms" if row["phase"] == "prefill" else "tpot_ms"
    return Case(group, row["model"], row["soc"], tuple(options.items()), key, float(row["value"]))


def serving_cases(row):
    options = dtypes(row["precision"]) | {"prompt": int(row["input_len"] or 0), "cards": 1}
    if row["set"] == "hust":
        options |= {"output": int(row["output_len"]), "rate": float(row["rate_per_s"])}
        options["reserve"] = 0.4
        keys = {"hust-ttft": "ttft", "hust-tpot": "tpot"}
    elif row["set"] == "prefill-sweep":
        options |= {"output": 1, "batch": 1, "host": "eager"}
        keys = {"prefill-long" if options["prompt"] >= 4096 else "prefill-short": "ttft"}
    elif row["set"] == "vllm-docs" and row["model"] == "qwen3-32b":
        options |= {"cards": 4, "tp": 4, "output": int(row["output_len"]), "host": "eager"}
        options["concurrency"] = int(row["concurrency"])
        keys = {"eager": "tpot"}
    else:
        keys = {}
    for group, key in keys.items():
        measured_ms = float(row[f"{key}_ms"])
        yield Case(
            group, row["model"], "910b2", tuple(options.items()), f"{key}_mean_ms", measured_ms
        )


def read_cases(folder):
    """By group. Rows of training, and of models that have no preset, are left out."""
    offline = [row for row in read_rows(Path(folder, "e2e.csv")) if row["phase"] != "train"]
    served = [case for row in read_rows(Path(folder, "serving.csv")) for case in serving_cases(row)]
    groups = defaultdict(list)
    for case in (*map(offline_case, offline), *served):
        groups[case.group].append(case)
    return groups


@cache
def answer(model, product, options, overrides):
    return npusim.plan(model, product, overrides=overrides, **dict(options))


def error(case, overrides=()):
    """Planned over measured time, less one; or None where the planner finds no room."""
    plans = answer(case.model, case.product, case.options, overrides).plans
    return plans[0][case.key] / case.measured_ms - 1 if plans else None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("groups", nargs="*")
    parser.add_argument("--set", action="append", default=[], help="a field of every product")
    arguments = parser.parse_args()
    missed = []
    for group, cases in read_cases(arguments.folder).items():
        if arguments.groups and group not in arguments.groups:
            continue
        sizes = []
        for case in cases:
            found = error(case, tuple(arguments.set))
            flags = " ".join(f"{name}={value}" for name, value in case.options)
            result = "no plan" if found is None else f"{found:+.1%}"
            print(f"{case.model} on {case.product}, {flags}: {case.measured_ms:g} ms, {result}")
            # A row without a plan counts as wholly wrong.
            sizes.append(1.0 if found is None else abs(found))
        print(f"{group}: {len(sizes)} rows, median {median(sizes):.1%}, worst {max(sizes):.1%}\n")
        if group in TARGETS and TARGETS[group][0](sizes) > TARGETS[group][1]:
            missed.append(group)
    return f"Missed: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
