"""Calls whose values the caller supplies: copies across the host link, and ops with no model."""

from collections.abc import Sequence

from npusim.base.errors import InputError, suggest
from npusim.base.tensor import Tensor
from npusim.ops.call_plan import Plan
from npusim.ops.registry import op
from npusim.ops.stand_ins import STAND_INS

GENERIC = "Generic"


@op("MemcpyHostToDevice")
def host_to_device(plan: Plan, target: Tensor) -> Tensor:
    plan.launch("MemcpyHostToDevice", [], [target])
    return target


@op("MemcpyDeviceToHost")
def device_to_host(plan: Plan, source: Tensor) -> list[Tensor]:
    plan.launch("MemcpyDeviceToHost", [source], [])
    return []


@op("aclrtMemcpy")
def runtime_copy(plan: Plan, target: Tensor | None, source: Tensor | None) -> list[Tensor]:
    """None stands for the host's memory."""
    plan.is_listed = False
    sides = ("Device" if end else "Host" for end in (source, target))
    plan.launch(
        "Memcpy{}To{}".format(*sides), [source] if source else [], [target] if target else []
    )
    return [target] if target else []


@op("aclrtMemset")
def runtime_fill(plan: Plan, target: Tensor) -> Tensor:
    plan.is_listed = False
    plan.launch("Memset", [], [target])
    return target


@op(GENERIC)
def generic(
    plan: Plan,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    name: str = GENERIC,
    kernel_class: str = "",
) -> list[Tensor]:
    """Time an op by a kernel of its class, or else as one pass over its inputs and outputs."""
    plan.basis, plan.values, plan.name = "generic", "host", name
    read, left = ([t for t in tensors if t.elements] for tensors in (inputs, outputs))
    if kernel_class and read and left:
        if kernel_class not in STAND_INS:
            raise InputError(f"unknown class '{kernel_class}'. {suggest(kernel_class, STAND_INS)}")
        plan.note(f"It has no model, so a typical {kernel_class} kernel is timed in its place.")
        left = list(STAND_INS[kernel_class](plan, read, left))
        if not left:
            return list(outputs)
    if read or left:
        plan.launch(GENERIC, inputs, left, label=name)
    return list(outputs)
