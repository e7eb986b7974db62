"""A launch's program: which core runs which instances, and the operands that they reach."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import prod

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
from npusim.frontends.triton.vector_steps import scalar_step
from npusim.product import Product
from npusim.program import Compute, Program, Stream, group_blocks
from npusim.program.pipes import CUBE_S, S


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


@contextmanager
def assembled(
    name: str,
    device: Device,
    memory: Memory,
    placed: tuple[Lowering, Placement],
    instances: Mapping[int, Instance],
    stands_for: Array,
    is_one_loop: bool,
) -> Iterator[Program]:
    """The program, for as long as its workspace is held. `instances` are those interpreted."""
    product, (lowering, _), layout = device.product, placed, Layout(*placed)
    prologue_cycles = product.constants("", KERNEL_CLASS).prologue_cycles
    cycles = [_rough_cycles(task, product) for task in lowering.tasks]
    weights = [1 + prologue_cycles + _weight(schedule, cycles) for schedule in lowering.schedules]
    kinds = np.zeros(len(stands_for), np.int64)
    kinds[list(instances)] = [instance.kind for instance in instances.values()]
    cores = min(len(stands_for), product.blocks(layout.unit))
    shares = _share_out(kinds[stands_for], weights, cores)
    steps = (scalar_step(prologue_cycles / product.scalar.element_cycles),)
    pipe = S if layout.unit == "vector" else CUBE_S
    prologue = None if is_one_loop else Compute("prologue", lambda: None, (), (), steps, pipe)
    views = [operand.view for operand in memory.operands]
    size_bytes = layout.workspace_bytes
    workspace = device.empty((cores, size_bytes), UINT8) if size_bytes else None

    def addresses(members: Array, index: int) -> Array:
        model = instances[int(stands_for[members[index]])]
        own = instances.get(int(members[index]), model)
        return own.addresses if own.kind == model.kind else model.addresses

    def stream(block: int) -> Stream:
        batches = [Batch(kind, len(each), partial(addresses, each)) for kind, each in shares[block]]
        return Core(layout, views, workspace and workspace.select(0, block)).stream(
            batches, prologue
        )

    def reached(is_written: bool) -> list[Tensor]:
        own = [o.view for o in memory.operands if (o.is_written if is_written else o.is_read)]
        moved = [views[index] for index in sorted(layout.written if is_written else layout.read)]
        return [*dict.fromkeys(own + moved), *([workspace] if workspace and is_written else [])]

    signatures = tuple(tuple((kind, len(each)) for kind, each in share) for share in shares)
    try:
        yield Program(
            name,
            layout.unit,
            group_blocks(signatures, stream),
            reached(is_written=False),
            reached(is_written=True),
            layout.buffers,
            key=(tuple(lowering.tasks), tuple(lowering.schedules), signatures, is_one_loop),
            tiles=len(stands_for),
            kernel="Triton",
            kernel_class=KERNEL_CLASS,
            has_host_values=True,
        )
    finally:
        if workspace:
            device.free(workspace)
