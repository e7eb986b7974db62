"""A launch's program: which core runs which instances, and the operands that they reach."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from types import FunctionType

import numpy as np

from npusim.base.dtypes import UINT8, Array
from npusim.base.tensor import Tensor
from npusim.device import Device
from npusim.frontends.triton.lowering import KERNEL_CLASS, Lowering
from npusim.frontends.triton.memory import Memory
from npusim.frontends.triton.placing import Placement
from npusim.frontends.triton.recording import Instance
from npusim.frontends.triton.streams import Batch, Core, Layout
from npusim.frontends.triton.tasks import Schedule, Task, Turns
from npusim.product import Product
from npusim.program import Program, Stream, group_blocks

_PHASES, _LEAST_DRIFTING = 4, 4


def _rough_cycles(task: Task, product: Product) -> float:
    """Only to tell which core is free first. The engine does the timing."""
    if access := task.loaded or task.stored:
        size_bytes = prod(access.shape) * access.dtype.size_bytes
        return size_bytes / product.dma["gm_to_ub"].rate_bytes_per_cycle
    return sum(tile.size_bytes for tile in task.reads) / product.vector.width_bytes


def _weight(schedule: Schedule, cycles: Sequence[float]) -> float:
    return sum(
        item.turns * _weight(item.schedule, cycles) if isinstance(item, Turns) else cycles[item]
        for _, item in schedule
    )


def _share_out(kinds: Array, weights: Sequence[float], cores: int) -> list[list[tuple[int, Array]]]:
    """Each instance goes to the core that is free first. Gives each core's instances, by kind."""
    order = np.argsort(kinds, kind="stable")
    alike = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
    free, shares = np.zeros(cores), [list[tuple[int, Array]]() for _ in range(cores)]
    for waiting in sorted(alike, key=lambda instances: instances[0]):
        kind, taken = int(kinds[waiting[0]]), dict[int, list[Array]]()
        while waiting.size:
            # Those that are free before the first of them is free again take one each.
            ready = np.argsort(free, kind="stable")
            ready = ready[free[ready] < free.min() + weights[kind]][: waiting.size]
            rounds = waiting.size // cores if ready.size == cores else 1
            for place, core in enumerate(ready.tolist()):
                taken.setdefault(core, []).append(waiting[place : rounds * ready.size : ready.size])
            free[ready] += rounds * weights[kind]
            waiting = waiting[rounds * ready.size :]
        for core, parts in taken.items():
            shares[core].append((kind, np.concatenate(parts)))
    return shares


def _batches(share: list[tuple[int, Array]], prologue: float | None, phase: int) -> list[Batch]:
    """The engine runs the prologue of a core's first instance.

    Real cores drift apart, where simulated ones would all load at once, every time. So a core moves
    part of one prologue to its last instance, or from it, which leaves the sum as it is.
    """
    (kind, first), *rest = share
    batches = [Batch(kind, first[:1], None), Batch(kind, first[1:], prologue)]
    batches += [Batch(*each, prologue) for each in rest]
    longest = max(range(len(batches)), key=lambda index: len(batches[index].instances))
    kind, instances, _ = batches[longest]
    if prologue and len(instances) >= _LEAST_DRIFTING:
        early = round(prologue) * 2 * phase // (_PHASES - 1)
        batches[longest : longest + 1] = [
            Batch(kind, instances[:1], early),
            Batch(kind, instances[1:-1], prologue),
            Batch(kind, instances[-1:], 2 * round(prologue) - early),
        ]
    return batches


@contextmanager
def assembled(
    function: FunctionType,
    device: Device,
    memory: Memory,
    placed: tuple[Lowering, Placement],
    instances: Mapping[int, Instance],
    stands_for: Array,
    is_one_loop: bool,
) -> Iterator[Program]:
    """The program, for as long as its workspace is held. `instances` are those interpreted."""
    product, (lowering, _), code = device.product, placed, function.__code__
    layout = Layout(*placed, f"{code.co_filename}:{code.co_firstlineno}")
    prologue_cycles = product.constants("", KERNEL_CLASS).prologue_cycles
    cycles = [_rough_cycles(task, product) for task in lowering.tasks]
    weights = [1 + prologue_cycles + _weight(schedule, cycles) for schedule in lowering.schedules]
    kinds = np.zeros(len(stands_for), np.int64)
    kinds[list(instances)] = [instance.kind for instance in instances.values()]
    cores = min(len(stands_for), product.blocks(layout.unit))
    shares = _share_out(kinds[stands_for], weights, cores)
    values = None if is_one_loop else prologue_cycles / product.scalar.element_cycles
    batches = [_batches(share, values, core % _PHASES) for core, share in enumerate(shares)]
    views = [operand.view for operand in memory.operands]
    size_bytes = layout.workspace_bytes
    workspace = device.empty((cores, size_bytes), UINT8) if size_bytes else None

    alike = defaultdict[int, list[Array]](list)
    for each in instances.values():
        alike[each.kind].append(each.addresses)

    def addresses(instance: int) -> Array:
        """One that was not interpreted borrows from each in turn, so that its transfers advance."""
        kind, own = int(kinds[stands_for[instance]]), instances.get(instance)
        if own and own.kind == kind:
            return own.addresses
        return alike[kind][instance // cores % len(alike[kind])]

    def stream(block: int) -> Stream:
        own_workspace = workspace and workspace.select(0, block)
        return Core(layout, views, own_workspace, addresses).stream(batches[block])

    def reached(is_written: bool) -> list[Tensor]:
        own = [o.view for o in memory.operands if (o.is_written if is_written else o.is_read)]
        moved = [views[index] for index in sorted(layout.written if is_written else layout.read)]
        return [*dict.fromkeys(own + moved), *([workspace] if workspace and is_written else [])]

    signatures = tuple(tuple((kind, len(each), n) for kind, each, n in own) for own in batches)
    try:
        yield Program(
            function.__name__,
            layout.unit,
            group_blocks(signatures, stream),
            reached(is_written=False),
            reached(is_written=True),
            layout.buffers,
            key=(tuple(lowering.tasks), tuple(lowering.schedules), signatures),
            tiles=len(stands_for),
            kernel="Triton",
            kernel_class=KERNEL_CLASS,
            has_host_values=True,
        )
    finally:
        if workspace:
            device.free(workspace)
