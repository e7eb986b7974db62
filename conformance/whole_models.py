"""Compares the planner with published times of whole models, and fits the links' two constants.

Usage: python conformance/whole_models.py e2e.csv [--fit]
"""

import argparse
import csv
import re
from collections import defaultdict
from statistics import median

import numpy as np

import npusim
from npusim.base.dtypes import FLOAT16, INT8
from npusim.planning.models.configs import load_model, preset_names
from npusim.planning.models.language_model import Precision
from npusim.planning.serving.fixed import evaluate
from npusim.planning.serving.parallelism import Deployment, Layout

FITTED_MODEL = "Llama-2-70B"
PHASES = ("prefill", "decode")


def read_rows(path):
    """The inference rows of models that have a preset."""
    with open(path, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [r for r in rows if r["phase"] in PHASES and r["model"].lower() in preset_names()]


def planned_ms(row, overrides=()):
    sizes = {name: int(n) for name, n in re.findall(r"(tp|pp|ep)=(\d+)", row["parallel"])}
    # Rows that state no precision are of a model that is served in W8A8.
    dtype = FLOAT16 if row["precision"] == "FP16" else INT8
    deployment = Deployment(
        load_model(row["model"]),
        npusim.load_product(row["soc"], overrides),
        Layout(**sizes),
        Precision(dtype, dtype),
    )
    counts = (int(row[key] or 1) for key in ("cards", "batch", "input_len", "output_len"))
    latency = evaluate(deployment, *counts).latency
    return latency.ttft_ms if row["phase"] == "prefill" else latency.tpot_ms


def error(row, overrides=()):
    return planned_ms(row, overrides) / float(row["value"]) - 1


def fit(rows):
    """Least squares of the relative errors, which are linear in 1 / efficiency and in launch."""

    def errors(slowness, launch_us):
        links = {"interconnect.efficiency": 1 / slowness, "interconnect.launch": f"{launch_us} us"}
        return np.array([error(row, links) for row in rows])

    base = errors(1, 1)
    slopes = np.stack([errors(2, 1) - base, errors(1, 2) - base], axis=1)
    slowness, launch_us = 1 + np.linalg.lstsq(slopes, -base)[0]
    return 1 / slowness, launch_us


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv")
    parser.add_argument("--fit", action="store_true", help="print the constants that fit best")
    arguments = parser.parse_args()
    rows = read_rows(arguments.csv)
    if arguments.fit:
        efficiency, launch_us = fit([row for row in rows if row["model"] == FITTED_MODEL])
        print(f"efficiency: {efficiency:.2f}\nlaunch: {launch_us:.0f} us")
        return
    errors = defaultdict(list)
    for row in rows:
        planned, measured = planned_ms(row), float(row["value"])
        errors[row["model"], row["phase"]].append(abs(planned / measured - 1))
        print(
            f"{row['model']} {row['phase']}, batch {row['batch']}: planned {planned:.1f} ms, "
            f"measured {measured:.1f} ms, {planned / measured - 1:+.1%}"
        )
    for (model, phase), each in errors.items():
        print(f"{model} {phase}: median error {median(each):.1%}")


if __name__ == "__main__":
    main()
