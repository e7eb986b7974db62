"""Simulating a trace's calls again, without data, on any product."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from npusim.base.errors import InputError, NpusimError
from npusim.device import Device
from npusim.kernels.spec import Tiling
from npusim.ops.call_plan import Plan
from npusim.ops.dry_run import Arena
from npusim.ops.host_ops import GENERIC
from npusim.ops.registry import find_op
from npusim.product import Product
from npusim.trace import Trace
from npusim.trace.records import Call

_SPARE_ADDRESS = 1 << 62
_CARRIED = "A trace does not hold a user's own kernel, so its time is kept as it was."


def replay(calls: Iterable[Call], product: Product) -> Trace:
    """Each call runs with its own `tiling`, at the addresses that it had."""
    device, spare = Device(product, timing_only=True), Arena(_SPARE_ADDRESS)
    for index, call in enumerate(calls):
        for start, end, is_warm in call.prepared:
            device.prepare(start, end, is_warm)
        if call.arguments is None:
            notes = (*call.notes, _CARRIED)
            carried = replace(call, start_us=device.clock_us, basis="carried", notes=notes)
            device.trace.calls.append(carried)
            device.clock_us += call.duration_us
            continue
        outputs = _allocator(((t.address, t.size_bytes) for t in call.outputs), spare)
        try:
            workspace = _allocator(call.workspace, spare)
            plan = Plan(product, outputs, workspace, Tiling(**call.tiling), device.built)
            found = find_op(GENERIC if call.basis == "generic" else call.op)
            found.planner(plan, **found.bind(**call.arguments))
            device.run_plan(call.op, plan, call.arguments, call.module, call.source)
        except NpusimError as error:
            cause = f"call {index} ({call.op}) cannot run on {product.name}: {error}"
            raise InputError(cause) from None
    return device.trace


def _allocator(blocks: Iterable[tuple[int, int]], spare: Arena) -> Callable[[int], int]:
    """Reuses the recorded allocations. A size that only another product needs goes to `spare`."""
    left = list(blocks)

    def allocate(size_bytes: int) -> int:
        for position, (_, held_bytes) in enumerate(left):
            if held_bytes == size_bytes:
                return left.pop(position)[0]
        return spare.allocate(size_bytes)

    return allocate
