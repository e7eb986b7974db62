"""Copies between the host and the device, which no core takes part in."""

from collections.abc import Mapping

import numpy as np

from npusim.engine.l2 import L2Cache
from npusim.product import Product
from npusim.program import Program
from npusim.trace.records import INSTRUCTION_FIELDS, KernelRun, Operand


def cross_link(
    product: Product, l2: L2Cache, program: Program, moves: Mapping[int, int]
) -> KernelRun:
    link = product.interconnect.host
    read_bytes = sum(tensor.size_bytes for tensor in program.inputs)
    written_bytes = sum(tensor.size_bytes for tensor in program.outputs)
    for tensor in program.outputs:
        l2.drop(*(end + moves.get(tensor.origin, 0) for end in tensor.span))
    busy_us = (read_bytes + written_bytes) / link.bandwidth_bytes_per_s * 1e6
    return KernelRun(
        name=program.name,
        unit=program.unit,
        block_dim=0,
        tiles=0,
        duration_us=link.latency_us + busy_us,
        launch_us=link.latency_us,
        bound="link",
        pipe_busy={},
        loads_us={"link": busy_us},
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
    )
