"""Records simulated times and hashes of the instructions, so that any change shows in a diff.

    python -m tests.baseline.record              rewrites baseline.txt
    python -m tests.baseline.record --full FILE  writes every case, for comparing two commits

The full form adds hashes of output bytes, which depend on the machine's NumPy, and the profiles
of ../shared.
"""

import hashlib
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import npusim
from docs.op_support import sample_arguments
from npusim.base.tensor import Tensor
from npusim.frontends.profile import estimate_rows, read_profile
from npusim.frontends.profile.writers.kernel_details import write_kernel_details
from npusim.frontends.pytorch import activate
from npusim.ops.registry import all_ops

BASELINE = Path(__file__).with_name("baseline.txt")
SHARED = Path(__file__).resolve().parents[3] / "shared"
PRODUCTS = ("910", "a2", "950")
# Rows and columns in place of the sample's 16 and 64: ragged, one long row, and many tiles.
SHAPES = {"float32": (3, 1002), "bfloat16": (2, 40000), "float16": (1024, 256)}
FULL_SHAPES = {**SHAPES, "int8": (48, 96), "int64": (7, 130)}


def digest(*parts):
    return hashlib.sha1(repr(parts).encode()).hexdigest()[:8]


def fingerprint(calls):
    """The total time, and a hash of each kernel's name, traffic and instructions."""
    parts = [
        (
            kernel.name,
            kernel.block_dim,
            kernel.hbm_read_bytes,
            [kernel.labels[label][0] for label in kernel.instructions["label"]],
            kernel.instructions["end_us"].round(5).tolist(),
        )
        for call in calls
        for kernel in call.kernels
    ]
    return f"{sum(call.duration_us for call in calls):.3f}/{digest(parts)}"


def call_sample(device, op, dtype, rows, columns):
    """The op's sample call at this size. Gives the bytes that it wrote, if the run has values."""
    sizes, random = {16: rows, 64: columns, 32: columns // 2}, np.random.default_rng(0)

    def make(shape, own=dtype):
        tensor = device.empty([sizes.get(n, n) for n in shape], own)
        if not device.timing_only:
            device.write(tensor, random.uniform(0.5, 2, tensor.shape))
        return tensor

    written = device.call(op.name, **sample_arguments(op, make))
    tensors = [written] if isinstance(written, Tensor) else written
    return [device.read(t).tobytes() for t in tensors if t and not device.timing_only]


def reestimated(trace):
    with tempfile.TemporaryDirectory() as folder:
        write_kernel_details(trace, path := Path(folder, "kernel_details.csv"))
        return [e.call for e in estimate_rows(read_profile(path), trace.product) if e.call]


def op_line(name, products=PRODUCTS, shapes=SHAPES, timing_only=True):
    """For each product, the op's calls, and then its kernels again as rows of a profile."""
    cells = []
    for product in products:
        device, values = npusim.Device(loaded(product), timing_only=timing_only), []
        for dtype, shape in shapes.items():
            try:
                with warnings.catch_warnings(action="ignore"):
                    values.append(call_sample(device, all_ops()[name], dtype, *shape))
            except npusim.NpusimError:
                values.append("refused")
        cells.append(fingerprint(device.trace.calls) + ("" if timing_only else digest(values)))
        if timing_only and len(device.trace.kernels):
            cells.append(fingerprint(reestimated(device.trace)))
    return " ".join([name, *cells])


loaded = cache(npusim.load_product)


def model_line():
    import torch
    from torch import nn

    activate()
    cells = []
    for product in PRODUCTS:
        with npusim.Device(product, timing_only=True) as device, torch.device("npu"):
            image = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(2))
            text = nn.TransformerEncoderLayer(256, 4, 512, dropout=0.0, batch_first=True)
            model, x = nn.Sequential(image, text).half(), torch.ones(4, 3, 34, 34).half()
            model(x).float().square().mean().backward()
            torch.optim.SGD(model.parameters(), 0.1).step()
        cells.append(fingerprint(device.trace.calls))
    return " ".join(["model", *cells])


def plan_line():
    options = {"prompt": 512, "output": 64, "cards": 2, "tp": 2, "batch": 8}
    plans = npusim.plan("qwen3-8b", ["a2", "950"], **options).plans
    return " ".join(["plan", *(f"{p['ttft_ms']:.3f}/{p['tpot_ms']:.3f}" for p in plans)])


def line_of(name):
    return {"model": model_line, "plan": plan_line}.get(name, lambda: op_line(name))()


def names():
    # An in-place form launches what its plain form does.
    plain = [
        n for n in all_ops() if "Inplace" not in n or n.replace("Inplace", "") not in all_ops()
    ]
    return [*sorted(plain), "model", "plan"]


def full_lines():
    for name in sorted(all_ops()):
        yield op_line(name, (*PRODUCTS, "a3"), FULL_SHAPES)
        small = {dtype: (min(m, 48), min(n, 1002)) for dtype, (m, n) in FULL_SHAPES.items()}
        yield op_line(name, ("a2", "950"), small, timing_only=False)
    yield from (model_line(), plan_line())
    files = [*SHARED.glob("silicon/by-shape/*.csv"), SHARED / "silicon/bench.csv"]
    files += [*SHARED.glob("profiles/*910b[24].csv"), *SHARED.glob("profiles/*.gz")]
    for path in sorted(filter(Path.exists, files)):
        for product in ("a2", "950"):
            by_type = {}
            for estimate in estimate_rows(read_profile(path), loaded(product)):
                by_type.setdefault(estimate.row.type, []).extend(filter(None, [estimate.call]))
            for kind, calls in sorted(by_type.items()):
                yield f"{path.name} {product} {kind} {fingerprint(calls)}"


if __name__ == "__main__":
    is_full = sys.argv[1:2] == ["--full"]
    lines = full_lines() if is_full else map(line_of, names())
    (Path(sys.argv[2]) if is_full else BASELINE).write_text("\n".join(lines) + "\n")
