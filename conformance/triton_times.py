"""Time measured Triton kernels from their published sources, and fit the class's constants.

    python conformance/triton_times.py VTRITON KERNELS.csv [--fit] [--profiles FOLDER]

VTRITON is a checkout of shane-kshongmo/vTriton. The CSV's rows of the set `triton` name a source
there in their note, and give each pipe's time in their attributes. The folder holds profiles of
other kernels from there, to which nothing is fitted.
"""

import argparse
import csv
import json
import os
import re
import runpy
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import npusim
from npusim.frontends.profile.reading import read_profile

PRODUCT = "910b3"
PIPES = {"S": "scalar", "V": "vec", "MTE2": "mte2", "MTE3": "mte3"}
CONSTANTS = ("prologue_cycles", "scalar_setup_cycles")
STEP_CYCLES = 340
PROFILES = {
    "triton-seeded-910b3.csv": "seeded_serial_bench.py",
    "triton-kda-910b3.csv": "chunk_kda_bwd_kernel_wy_dqkg_fused_opt_v2.py",
    "triton-qkv-910b4.csv": "split_qkv_rmsnorm_mrope.py",
}


def measured_us(row):
    """The duration, and then each pipe's time."""
    pipes = json.loads(row["attrs"])
    return np.array(
        [float(row["duration_us"]), *(pipes[f"aiv_{p}_time(us)"] for p in PIPES.values())]
    )


@cache
def simulated_us(source, cycles=()):
    """The last of three launches in a row, as the measurement is the median of such launches."""
    overrides = {f"classes.triton.{name}": n for name, n in zip(CONSTANTS, cycles, strict=False)}
    script = runpy.run_path(str(source))
    with npusim.Device(PRODUCT, timing_only=True, overrides=overrides) as device:
        inputs = script["build_inputs"]()
        for _ in range(3):
            script["Model"]()(inputs)
    (run,) = device.trace.calls[-1].kernels
    return run.duration_us * np.array([1, *(run.pipe_busy[pipe] for pipe in PIPES)])


def fitted(cases, start):
    """The constants that best give the durations and scalar times; 0 if no case shows one."""
    measured = np.array([times[:2] for _, times in cases])
    base = np.array([simulated_us(source, start)[:2] for source, _ in cases])
    moved = [tuple((start + step).tolist()) for step in STEP_CYCLES * np.eye(len(start), dtype=int)]
    slopes = np.array([[simulated_us(source, at)[:2] for source, _ in cases] for at in moved])
    slopes = (slopes - base) / STEP_CYCLES

    def errors(cycles):
        return np.log((base + np.tensordot(cycles - start, slopes, 1)) / measured).ravel()

    found = least_squares(errors, start, bounds=(0, np.inf)).x
    return tuple(round(n) if slope.any() else 0 for n, slope in zip(found, slopes, strict=True))


def check_profile(profile, source):
    """Run a script that ends with the profile's Triton kernel."""
    # The one script that has a setting was profiled at this size, as the rows' shapes show.
    os.environ["SEED_N_A"] = str(1 << 22)
    product = profile.stem.rpartition("-")[2]
    with npusim.Device(product, timing_only=True) as device, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runpy.run_path(str(source), run_name="__main__")
    (run,) = device.trace.calls[-1].kernels
    rows = [row for row in read_profile(profile) if row.name == run.name]
    duration_us = np.median([row.measured_us for row in rows])
    busiest = max(PIPES, key=lambda pipe: np.median([row.pipes_us[pipe] for row in rows]))
    print(
        f"{source.stem}: {run.duration_us / duration_us - 1:+.0%} of {duration_us:.0f} us; "
        f"the busiest pipe is {max(run.pipe_busy, key=run.pipe_busy.get)} ({busiest})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("measurements", type=Path)
    parser.add_argument("--fit", action="store_true", help="also fit, leaving out each kernel")
    parser.add_argument("--profiles", type=Path, help="also run the kernels of these profiles")
    arguments = parser.parse_args()
    if not arguments.measurements.is_file():
        parser.error(f"{arguments.measurements}: no such file")
    with arguments.measurements.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.get("set") == "triton"]
    sources = [arguments.checkout / re.search(r"test/\w+\.py", row["note"])[0] for row in rows]
    if not sources or not all(source.is_file() for source in sources):
        parser.error(f"found no `triton` rows whose sources are all in {arguments.checkout}")
    sys.dont_write_bytecode = True
    shipped = npusim.install(PRODUCT, timing_only=True).product.constants("", "triton")
    start, met = tuple(round(getattr(shipped, name)) for name in CONSTANTS), True
    cases = [(source, measured_us(row)) for source, row in zip(sources, rows, strict=True)]
    for row, (source, measured) in zip(rows, cases, strict=True):
        simulated = simulated_us(source)
        pairs = zip(("duration", *PIPES), simulated, measured, strict=True)
        error = simulated[0] / measured[0] - 1
        met &= abs(error) <= 0.2 and simulated[1:].argmax() == measured[1:].argmax()
        times = ", ".join(f"{name} {ours:.0f} ({theirs:.0f})" for name, ours, theirs in pairs)
        print(f"{source.stem}: {error:+.0%}; simulated (measured) us: {times}")
        if arguments.fit:
            others = [case for case, r in zip(cases, rows, strict=True) if r["op"] != row["op"]]
            cycles = fitted(others, start)
            error = simulated_us(source, cycles)[0] / measured[0] - 1
            print(f"  fitted without {row['op']}, to {cycles} cycles: {error:+.0%}")
    if arguments.fit:
        print("Fitted to all:", dict(zip(CONSTANTS, fitted(cases, start), strict=True)))
    for profile, source in PROFILES.items() if arguments.profiles else ():
        check_profile(arguments.profiles / profile, arguments.checkout / "test" / source)
    return met


if __name__ == "__main__":
    sys.exit(not main())
