"""Running a profile's rows, in order, on a product."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from npusim.base.errors import NpusimError
from npusim.base.tensor import Tensor
from npusim.device import Device
from npusim.frontends.profile.residency import Addresses
from npusim.frontends.profile.rows import Row
from npusim.frontends.profile.translation import Placed, translations
from npusim.ops.plan import Plan
from npusim.ops.untiled import generic
from npusim.product import Product
from npusim.trace.records import Basis, Call

_COLLECTIVE = re.compile(r"hcom|hccl|MoeDistribute(Dispatch|Combine)", re.IGNORECASE)
_COLLECTIVE_TASKS = ("HCCL", "COMMUNICATION", "CCU", "DPU")


@dataclass(frozen=True)
class Estimate:
    """A row on one product. Without a `call`, its measured time is carried, for `reason`."""

    row: Row
    call: Call | None
    reason: str = ""

    @property
    def basis(self) -> Basis:
        return self.call.basis if self.call else "carried"

    @property
    def duration_us(self) -> float:
        return self.call.duration_us if self.call else self.row.measured_us or 0.0


def is_collective(row: Row) -> bool:
    return row.task in _COLLECTIVE_TASKS or bool(_COLLECTIVE.match(row.type))


def estimate_rows(rows: Iterable[Row], product: Product) -> list[Estimate]:
    device, addresses = Device(product, timing_only=True), Addresses()
    return [_estimate(row, device, addresses) for row in rows]


def _why_carried(row: Row) -> str:
    if is_collective(row):
        return "collective"
    if row.task == "AI_CPU":
        return "runs on the AI CPU"
    has_shapes = any((*row.inputs, *row.outputs))
    return row.problem or ("" if has_shapes else "no shapes")


def _estimate(row: Row, device: Device, addresses: Addresses) -> Estimate:
    if reason := _why_carried(row):
        return Estimate(row, None, reason)
    inputs, outputs = addresses.place(row)
    if row.cache is not None:
        device.engine.l2.clear()
    for tensor in filter(None, inputs if row.cache == "warm" else ()):
        device.warm(tensor)
    misfit = ""
    if translation := translations().get(row.type):
        plan = _plan(device.product, addresses, outputs)
        try:
            translation(Placed(row, plan, inputs, outputs))
            return Estimate(row, device.run_plan(row.type, plan, {}, "", ""))
        except (NpusimError, ValueError, LookupError, ArithmeticError) as error:
            misfit = f"The model of {row.type} does not fit this row: {error}"
    plan = _plan(device.product, addresses, outputs)
    generic(plan, [t for t in inputs if t], [t for t in outputs if t], row.type)
    plan.notes += [misfit] if misfit else []
    return Estimate(row, device.run_plan(row.type, plan, {}, "", ""))


def _plan(product: Product, addresses: Addresses, outputs: list[Tensor | None]) -> Plan:
    unclaimed = [tensor for tensor in outputs if tensor]

    def allocate_output(size_bytes: int) -> int:
        for tensor in unclaimed:
            if tensor.size_bytes == size_bytes:
                unclaimed.remove(tensor)
                return tensor.address
        return addresses.arena.allocate(size_bytes)

    return Plan(product, allocate_output, addresses.arena.allocate, values="host")
