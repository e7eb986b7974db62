"""The speed of Triton kernels. Run: python benchmarks/triton_kernels.py

The baseline is Triton's own interpreter on CPU tensors, in a child process without npusim. Each
run of npusim has a new device, so it pays for the schedule as well as for the values.
"""

import json
import os
import subprocess
import sys
from functools import partial

import torch
import triton
import triton.language as tl
from measure import ratio, report, seconds


@triton.jit
def add(x, y, out, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    tl.store(out + places, tl.load(x + places, inside) + tl.load(y + places, inside), inside)


@triton.jit
def softmax(x, out, length, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * length + columns, columns < length
    row = tl.load(x + places, inside, -float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + places, powers / tl.sum(powers, 0), inside)


@triton.jit
def matmul(a, b, out, size: tl.constexpr, BLOCK: tl.constexpr):
    steps = tl.arange(0, BLOCK)
    rows, columns = tl.program_id(0) * BLOCK + steps, tl.program_id(1) * BLOCK + steps
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, size, BLOCK):
        left = tl.load(a + rows[:, None] * size + (start + steps)[None, :])
        right = tl.load(b + (start + steps)[:, None] * size + columns[None, :])
        total += tl.dot(left, right)
    tl.store(out + rows[:, None] * size + columns[None, :], total)


def run_add(make, scale=1):
    count = scale * (1 << 20) - 7
    add[(triton.cdiv(count, 1024),)](make(count), make(count), make(count), count, 1024)


def run_softmax(make, scale=1):
    rows = 256 * scale
    softmax[(rows,)](make(rows, 1000), make(rows, 1000), 1000, 1024)


def run_matmul(make, scale=1):
    rows, size = 512 * scale, 512
    matmul[rows // 64, size // 64](make(rows, size), make(size, size), make(rows, size), size, 64)


RUNS = {"add": run_add, "softmax": run_softmax, "matmul": run_matmul}


def main():
    command, environment = [sys.executable, __file__, "alone"], {"TRITON_INTERPRET": "1"}
    alone_s = json.loads(subprocess.check_output(command, env=os.environ | environment))
    import npusim

    product = npusim.install("a2").product

    def simulate(run, timing_only, scale=1):
        with npusim.Device(product, timing_only=timing_only):
            run(partial(torch.empty, device="npu"), scale)

    met = []
    for name, run in RUNS.items():
        slowdown = seconds(partial(simulate, run, False)) / alone_s[name]
        met.append(report(f"{name} with values, over Triton's interpreter", slowdown, 2))
        growth = ratio(partial(simulate, run, True, 32), partial(simulate, run, True, 2))
        met.append(report(f"{name}, timing-only: 16 times the instances", growth, 2))
    return all(met)


if __name__ == "__main__":
    if sys.argv[1:] == ["alone"]:
        print(json.dumps({name: seconds(partial(run, torch.zeros)) for name, run in RUNS.items()}))
    else:
        sys.exit(not main())
