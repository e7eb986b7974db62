"""Simulating a trace's calls again, without data, on any product."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from npusim.base.errors import InputError, NpusimError
from npusim.device import Device
from npusim.device.timeline import Mark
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


def replay(
    calls: Iterable[Call], product: Product, is_same: Callable[[Call], bool] = lambda _: False
) -> Trace:
    """Each call runs with its own `tiling`, at the addresses that it had.

    One that `is_same` keeps its kernels, and is only queued anew.
    """
    device, spare = Device(product, timing_only=True), Arena(_SPARE_ADDRESS)
    device.warns_of_hazards, timeline = False, device.timeline
    marks: dict[int, Mark] = {}
    for index, call in enumerate(calls):
        for start, end, is_warm in call.prepared:
            device.prepare(start, end, is_warm)
        for number in marks.keys() & set(call.host_after):
            timeline.synchronize(marks[number])
        for number in sorted(marks.keys() & set(call.after)):
            timeline.wait(call.stream, marks[number])
        if call.peers_us:
            timeline.hold(call.stream, timeline.ready_us(call.stream) + call.peers_us)
        device.stream, timeline.dispatch = call.stream, call.dispatch
        try:
            again = _again(device, call, spare, is_same(call))
        except NpusimError as error:
            cause = f"call {index} ({call.op}) cannot run on {product.name}: {error}"
            raise InputError(cause) from None
        kept = device.trace.calls if again.is_listed else device.trace.copies
        kept[-1] = replace(again, region=call.region, hazards=call.hazards)
        marks[call.number] = timeline.mark(call.stream)
    return device.trace


def _again(device: Device, call: Call, spare: Arena, is_same: bool) -> Call:
    outputs = _allocator(((t.address, t.size_bytes) for t in call.outputs), spare)
    workspace = _allocator(call.workspace, spare)
    plan = Plan(device.product, outputs, workspace, Tiling(**call.tiling), device.built)
    if is_same:
        plan.is_listed = call.is_listed
        return device.record(call.op, plan, call.kernels, None, call.module, call.source)
    if call.arguments is None:
        plan.basis, plan.values, plan.notes = "carried", call.values, [*call.notes, _CARRIED]
        return device.record(call.op, plan, call.kernels, None, call.module, call.source)
    found = find_op(GENERIC if call.basis == "generic" else call.op)
    found.planner(plan, **found.bind(**call.arguments))
    return device.run_plan(call.op, plan, call.arguments, call.module, call.source)


def _allocator(blocks: Iterable[tuple[int, int]], spare: Arena) -> Callable[[int], int]:
    """Reuses the recorded allocations. A size that only another product needs goes to `spare`."""
    left = list(blocks)

    def allocate(size_bytes: int) -> int:
        for position, (_, held_bytes) in enumerate(left):
            if held_bytes == size_bytes:
                return left.pop(position)[0]
        return spare.allocate(size_bytes)

    return allocate
