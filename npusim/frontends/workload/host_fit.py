"""Whether a full run fits the machine that simulates it."""

import warnings

from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.host import require_memory
from npusim.base.tensor import Space
from npusim.device import Device
from npusim.frontends.workload.running import run_workload
from npusim.frontends.workload.schema import Workload
from npusim.product import Product
from npusim.trace.records import Call


def check_host_memory(workload: Workload, product: Product) -> None:
    """Estimate the memory with a dry run, which also finds a refused op before data is made."""
    trial = Device(product, timing_only=True)
    with warnings.catch_warnings(action="ignore"):
        written = run_workload(workload, trial)
    # Loading or saving a tensor takes a copy of it beside the device's own.
    files = (d.layout for d in workload.tensors.values() if d.contents is not None)
    copy_bytes = max((tensor.size_bytes for tensor in (*files, *written.values())), default=0)
    blocks = max((k.block_dim for call in trial.trace.calls for k in call.kernels), default=0)
    block_bytes = sum(product.capacity_bytes(space) for space in Space if space is not Space.GM)
    buffer_bytes = min(blocks, max(product.vector.cores, product.cube.cores)) * block_bytes
    needed_bytes = trial.memory.peak_bytes + copy_bytes + buffer_bytes
    require_memory(needed_bytes, f"{workload.name}: a full run")
    for call in trial.trace.calls:
        _check_instructions(call)


def _check_instructions(call: Call) -> None:
    """The engine has the same limit, but takes minutes to reach it."""
    count = max((kernel.instructions["weight"].sum() for kernel in call.kernels), default=0)
    if count > limits.MAX_INSTRUCTIONS:
        raise InputError(
            f"{call.source}: a full run of {call.op} takes {count:,.0f} instructions, past the "
            f"limit of {limits.MAX_INSTRUCTIONS:,}. Use larger tiles or --timing-only."
        )
