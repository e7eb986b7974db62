"""Runs PyTorch's own OpInfo samples on the npu device, and compares them with the CPU.

Usage: python conformance/opinfo.py [--ops add 'linalg.*'] [--modes plain] [--dtypes float16]
"""

import argparse
import re
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from fnmatch import fnmatchcase

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import npusim

OUTCOMES = ("passed", "refused", "lacking", "wrong", "crashed")
# Relative to each value, and again to the largest, since sums are added up in another order.
TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 2e-5, torch.complex64: 2e-5}
# How a RefusedError ends, once PyTorch has made a RuntimeError of it.
REFUSAL = re.compile(r"\(status \d+\)")
LACK = "npusim has no"
FAULTS = ("wrong", "crashed")


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if torch.is_tensor(leaf)]


def copied(tensor, place):
    """The same view of a copy of the storage."""
    tensor = tensor.detach().resolve_conj()
    flat = tensor.new_empty(0).set_(tensor.untyped_storage()).to(place, copy=True)
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()


def operands(op, sample, place):
    def move(value):
        if torch.is_tensor(value):
            return copied(value, place)
        return place if isinstance(value, str | torch.device) and str(value) == "cpu" else value

    first, args, kwargs = tree_map(move, (sample.input, sample.args, sample.kwargs))
    # On any device, PyTorch wants these indices on the CPU.
    return first, sample.args if op.name == "tensor_split" else args, kwargs


def plain(op, sample, place):
    first, args, kwargs = operands(op, sample, place)
    return op(first, *args, **kwargs)


def strided(op, sample, place):
    return plain(op, sample.noncontiguous(), place)


def in_place(op, sample, place):
    first, args, kwargs = operands(op, sample, place)
    op.inplace_variant(first, *args, **kwargs)
    return first


def out(op, sample, place):
    """Into tensors with gaps, whose old values must not show through."""

    def target(result):
        # Some of the CPU's own kernels go wrong on gaps, and its normal draws depend on them.
        step = 1 if place == "cpu" or op.name in ("randn", "normal") else 2
        return torch.ones((*result.shape, step), dtype=result.dtype).to(place)[..., -1]

    like = plain(op, sample, "cpu")
    targets = target(like) if torch.is_tensor(like) else tuple(map(target, like))
    first, args, kwargs = operands(op, sample, place)
    op(first, *args, **kwargs, out=targets)
    return targets


def backward(op, sample, place):
    first, args, kwargs = given = operands(op, sample, place)
    pairs = zip(
        tensors_in(given), tensors_in((sample.input, sample.args, sample.kwargs)), strict=True
    )
    leaves = [copy.requires_grad_() for copy, original in pairs if original.requires_grad]
    results = sample.output_process_fn_grad(op(first, *args, **kwargs))
    results = [result for result in tensors_in(results) if result.requires_grad]
    # Slopes that differ between elements, and that every float holds exactly.
    slopes = [(torch.arange(r.numel()) % 7 / 4 - 0.5).view(r.shape).to(r) for r in results]
    return torch.autograd.grad(results, leaves, slopes, allow_unused=True)


MODES = {"plain": plain, "strided": strided, "in-place": in_place, "out": out, "backward": backward}


def applies(op, mode, dtype):
    if mode == "backward":
        return op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    has_form = {"in-place": op.inplace_variant, "out": op.supports_out}.get(mode, True)
    return has_form and dtype in op.supported_dtypes("cpu")


def samples_of(op, mode, dtype, most):
    """The dense samples, or `most` of them at even steps."""
    torch.manual_seed(0)
    needs_grad = mode == "backward" and (dtype.is_floating_point or dtype.is_complex)
    samples = [
        (index, sample)
        for index, sample in enumerate(op.sample_inputs("cpu", dtype, requires_grad=needs_grad))
        if all(t.layout is torch.strided for t in tensors_in((sample.input, sample.args)))
        and not (mode == "in-place" and sample.broadcasts_input)
    ]
    if most and len(samples) > most:
        return [samples[(2 * n + 1) * len(samples) // (2 * most)] for n in range(most)]
    return samples


def compare(op, actual, expected, dtype):
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if not torch.is_tensor(wanted):
            torch.testing.assert_close(got, wanted, equal_nan=True)
        elif op.has_nondeterministic_output or "empty" in op.name:
            torch.testing.assert_close(got.to("meta"), wanted.to("meta"))
        else:
            rtol = atol = 0.0
            if wanted.is_floating_point() or wanted.is_complex():
                rtol = max(TOLERANCES.get(each, 1e-9) for each in (dtype, wanted.dtype))
                sizes = wanted.to_dense().to(torch.complex128).abs().nan_to_num(0, 0)
                atol = rtol * (max(sizes.max().item(), 1) if sizes.numel() else 1)
            torch.testing.assert_close(got, wanted, rtol=rtol, atol=atol, equal_nan=True)


def judge(op, mode, sample, dtype):
    """The outcome and its cause, or None for a sample that the CPU does not run."""
    try:
        torch.manual_seed(0)
        expected = MODES[mode](op, sample, "cpu")
    except Exception:
        return None
    try:
        torch.manual_seed(0)
        actual = MODES[mode](op, sample, "npu")
        # A view in a dtype that npusim lacks is found out only when it is read.
        actual = tree_map_only(torch.Tensor, torch.Tensor.cpu, actual)
    except Exception as error:
        if LACK in str(error):
            return "lacking", repr(error)
        return "refused" if REFUSAL.search(str(error)) else "crashed", repr(error)
    try:
        compare(op, actual, expected, dtype)
    except Exception as error:
        return "wrong", str(error)
    return "passed", ""


def run_op(position, arguments):
    """A row for each sample: its mode, outcome, dtype, number and cause."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    npusim.install(arguments.product)
    op = op_db[position]
    return [
        (mode, verdict[0], dtype, index, " ".join(verdict[1].split())[:240])
        for dtype in arguments.dtypes
        for mode in arguments.modes
        if applies(op, mode, dtype)
        for index, sample in samples_of(op, mode, dtype, arguments.samples)
        if (verdict := judge(op, mode, sample, dtype))
    ]


def results(positions, arguments):
    """Each op's name and rows. They run in a worker, so that a fault in native code is counted."""
    pool = ProcessPoolExecutor(1)
    for position in positions:
        try:
            rows = pool.submit(run_op, position, arguments).result()
        except BrokenProcessPool:
            rows = [(arguments.modes[0], "crashed", "some dtype or mode", 0, "the process died")]
            pool = ProcessPoolExecutor(1)
        yield op_db[position].full_name, rows
    pool.shutdown()


def dtype(name):
    if not isinstance(found := getattr(torch, name, None), torch.dtype):
        raise ValueError(name)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--product", default="a2")
    parser.add_argument("--ops", nargs="+", default=["*"], help="OpInfo names, with * and ?")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--dtypes", nargs="+", type=dtype, default=[torch.float32])
    parser.add_argument("--samples", type=int, help="the most for each op, mode and dtype")
    parser.add_argument("--refusals", action="store_true", help="list what is refused or lacking")
    arguments = parser.parse_args()
    if arguments.samples is not None and arguments.samples < 1:
        parser.error("--samples must be 1 or more")
    try:
        npusim.load_product(arguments.product)
    except ValueError as error:
        parser.error(str(error))
    chosen = [
        position
        for position, op in enumerate(op_db)
        if any(fnmatchcase(op.full_name, pattern) for pattern in arguments.ops)
    ]
    if not chosen:
        parser.error(f"no OpInfo is named {' or '.join(arguments.ops)}; try a pattern, as 'add*'")
    counts = Counter()
    for name, rows in results(chosen, arguments):
        faults = defaultdict(list)
        for mode, outcome, kind, index, cause in rows:
            counts[mode, outcome] += 1
            if outcome in (OUTCOMES[1:] if arguments.refusals else FAULTS):
                faults[f"{outcome}: {name}, {mode}, {kind}"].append(f"sample {index}: {cause}")
        for heading, causes in faults.items():
            print(f"{heading}: {len(causes)}, such as {causes[0]}", flush=True)
    print(f"{'mode':10}", *(f"{outcome:>8}" for outcome in OUTCOMES))
    for mode in arguments.modes:
        print(f"{mode:10}", *(f"{counts[mode, outcome]:8}" for outcome in OUTCOMES))
    return int(any(outcome in FAULTS for _, outcome in counts))


if __name__ == "__main__":
    raise SystemExit(main())
