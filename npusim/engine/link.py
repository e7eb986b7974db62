"""Copies and collectives, which cross links and take no core."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from npusim.engine.l2 import L2Cache
from npusim.product import Product
from npusim.program import Program
from npusim.trace.records import INSTRUCTION_FIELDS, KernelRun, Operand


def cross_link(
    product: Product, l2: L2Cache, program: Program, moves: Mapping[int, int]
) -> KernelRun:
    hops, is_collective = program.hops, program.kernel_class == "collective"
    read_bytes = sum(tensor.size_bytes for tensor in program.inputs)
    written_bytes = sum(tensor.size_bytes for tensor in program.outputs)
    for tensor in program.outputs:
        l2.drop(*(end + moves.get(tensor.origin, 0) for end in tensor.span))
    duration_us = sum(hop.duration_us for hop in hops)
    waits_us = sum(hop.latency_us for hop in hops)
    is_to_peers = any(hop.link not in ("host", "hbm") for hop in hops)
    resource = "interconnect" if is_to_peers else "link" if hops[0].link == "host" else "hbm"
    hbm_us = (read_bytes + written_bytes) / product.hbm.bandwidth_bytes_per_s * 1e6
    mark = product.marks.get("collectives.spread")
    evidence: dict[str, Any] = {}
    if is_collective:
        is_fitted = mark is not None and mark.kind == "fitted"
        evidence = {"spread": product.collectives.spread, "calibrated": is_fitted}
    return KernelRun(
        name=program.name,
        unit=program.unit,
        block_dim=0,
        tiles=0,
        duration_us=duration_us,
        launch_us=waits_us,
        bound=resource,
        pipe_busy={},
        loads_us={"hbm": hbm_us, resource: duration_us - waits_us},
        read_bytes=read_bytes,
        written_bytes=written_bytes,
        hbm_read_bytes=read_bytes,
        hbm_written_bytes=written_bytes,
        cube_flops=0,
        vector_operations=0,
        buffer_bytes={},
        sampled=False,
        hazards=(),
        tracks=(),
        labels=(),
        instructions=np.empty(0, INSTRUCTION_FIELDS),
        inputs=tuple(map(Operand.of, program.inputs)),
        outputs=tuple(map(Operand.of, program.outputs)),
        **evidence,
    )
