"""Calls whose values the caller supplies: copies across the host link, and ops with no model."""

from collections.abc import Sequence

from npusim.base.tensor import Tensor
from npusim.ops.call_plan import Plan
from npusim.ops.registry import op

GENERIC = "Generic"


@op("MemcpyHostToDevice")
def host_to_device(plan: Plan, target: Tensor) -> Tensor:
    plan.launch("MemcpyHostToDevice", [], [target])
    return target


@op("MemcpyDeviceToHost")
def device_to_host(plan: Plan, source: Tensor) -> list[Tensor]:
    plan.launch("MemcpyDeviceToHost", [source], [])
    return []


@op(GENERIC)
def generic(
    plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor], name: str = GENERIC
) -> list[Tensor]:
    """Time an op as a program that reads each input once and writes each output once."""
    plan.basis, plan.values, plan.name = "generic", "host", name
    if any(tensor.elements for tensor in (*inputs, *outputs)):
        plan.launch(GENERIC, inputs, [tensor for tensor in outputs if tensor.elements], label=name)
    return list(outputs)
