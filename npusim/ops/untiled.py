"""Calls whose values the caller supplies: copies across the host link, and ops with no model."""

from collections.abc import Sequence

from npusim.base.dtypes import UINT16
from npusim.base.tensor import Shape, Space, Tensor, ceil_div, round_up
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.splits import round_down
from npusim.kernels.partition import TileRun, cut, loop_over, partition_shares
from npusim.kernels.pipeline import Pipeline
from npusim.ops.movement import overlaps
from npusim.ops.registry import op
from npusim.program import BufferAllocator, Loop, Program, Step, Stream, group_blocks

GENERIC = "Generic"
_LEAST_SHARE_ELEMENTS = 2048
_LINK_NOTE = "The rate and the latency of the host link are assumed."


@op("MemcpyHostToDevice")
def host_to_device(plan: Plan, target: Tensor) -> Tensor:
    plan.kernels.append(Program("MemcpyHostToDevice", "link", (), (), [target]))
    plan.values = "host"
    plan.note(_LINK_NOTE)
    return target


@op("MemcpyDeviceToHost")
def device_to_host(plan: Plan, source: Tensor) -> list[Tensor]:
    plan.kernels.append(Program("MemcpyDeviceToHost", "link", (), [source], ()))
    plan.values = "host"
    plan.note(_LINK_NOTE)
    return []


@op(GENERIC)
def generic(
    plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor], name: str = GENERIC
) -> list[Tensor]:
    """Time an op as a program that reads each input once and writes each output once."""
    plan.basis, plan.values, plan.name = "generic", "host", name
    stores = list(dict.fromkeys(_words(tensor) for tensor in outputs if tensor.elements))
    loads = list(dict.fromkeys(_words(tensor) for tensor in inputs if tensor.elements))
    # Cores do not wait for one another, so bytes that are written are read as the same tiles.
    loads = [next((store for store in stores if overlaps(load, store)), load) for load in loads]
    stores = [s for n, s in enumerate(stores) if not any(overlaps(s, t) for t in stores[:n])]
    if loads or stores:
        plan.kernels.append(_streaming(plan, name, loads, stores))
    return list(outputs)


def _words(tensor: Tensor) -> Tensor:
    return Tensor.at(tensor.span[0], UINT16, (max(1, tensor.footprint_bytes // 2),))


def _streaming(plan: Plan, name: str, loads: list[Tensor], stores: list[Tensor]) -> Program:
    cores = plan.cores(plan.product.vector.cores)
    tile = round_down(plan.product.vector.unified_buffer_bytes // 8, 256)
    allocator = BufferAllocator()
    rings = [allocator.add(role, Space.UB, UINT16, tile, 2) for role in ("input", "output")]
    operands = [*loads, *stores]
    shares: dict[int, list[tuple[int, TileRun]]] = {}
    for index, tensor in enumerate(operands):
        share = max(_LEAST_SHARE_ELEMENTS, round_up(ceil_div(tensor.elements, cores), 256))
        for core, runs in enumerate(partition_shares(tensor.elements, share, tile).runs):
            shares.setdefault(core, []).extend((index, run) for run in runs)

    def stream(core: int) -> Stream:
        pipeline = Pipeline(name, rings[:1], rings[1:])

        def loop(index: int, run: TileRun) -> Loop:
            def body(start: Shape, size: Shape) -> Stream:
                views = [cut(operands[index], start, size)]
                ends = (views, []) if index < len(loads) else ([], views)
                return pipeline.tile(*ends, lambda *_: 0, (Step("move", UINT16, size[0]),))

            return loop_over(run, body)

        yield from pipeline.open()
        yield from (loop(index, run) for index, run in shares[core])

    signatures = (tuple((i, run.shape, run.count) for i, run in own) for own in shares.values())
    tiles = sum(run.count for own in shares.values() for _, run in own)
    groups = group_blocks(signatures, stream)
    return Program(name, "vector", groups, loads, stores, allocator.buffers, key=cores, tiles=tiles)
