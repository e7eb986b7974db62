"""Running a profile's rows, in order, on a product."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from npusim.base.errors import NpusimError
from npusim.base.tensor import Tensor
from npusim.device import Device
from npusim.frontends.profile.profile_row import Row
from npusim.frontends.profile.residency import SLOT_BYTES, Addresses, RelocatingL2
from npusim.frontends.profile.translation import Placed, translations
from npusim.kernels.builder import Plan
from npusim.ops.dry_run import Arena
from npusim.ops.untiled import generic
from npusim.product import Product
from npusim.trace.records import Basis, Call

_COLLECTIVE = re.compile(r"hcom|hccl|(aclnn)?MoeDistribute(Dispatch|Combine)", re.IGNORECASE)
_COLLECTIVE_TASKS = ("HCCL", "COMMUNICATION", "CCU", "DPU")
_OTHER_UNITS = {"AI_CPU": "runs on the AI CPU", "DSA_SQE": "runs on the random-number unit"}
_DIGITS = re.compile(r"\d+")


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
    replay = _Replay(product)
    return [replay.estimate(row) for row in rows]


def _why_carried(row: Row) -> str:
    if is_collective(row):
        return "collective"
    has_shapes = any(row.inputs) or any(row.outputs)
    return _OTHER_UNITS.get(row.task) or row.problem or ("" if has_shapes else "no shapes")


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, NpusimError | ValueError) else repr(error)


class _Replay:
    """One product running rows. Whatever goes wrong with a row, the next ones still run."""

    def __init__(self, product: Product) -> None:
        self._device, self._addresses = Device(product, timing_only=True), Addresses()
        self._l2 = self._device.engine.l2 = RelocatingL2(product.usable_l2_bytes)
        self._translations = translations()
        self._plans: dict[Hashable, Plan] = {}

    def estimate(self, row: Row) -> Estimate:
        if reason := _why_carried(row):
            return Estimate(row, None, reason)
        self._l2.bases = self._addresses.place(row)
        if row.cache is not None:
            self._l2.clear()
        if row.cache == "warm":
            for tensor in filter(None, self._placed(row).inputs):
                self._device.warm(tensor)
        try:
            return Estimate(row, self._run(row))
        except Exception as error:
            return Estimate(row, None, f"cannot be simulated: {_described(error)}")

    def _run(self, row: Row) -> Call:
        # In graph mode, names differ only by the number of the layer.
        name = _DIGITS.sub("", row.name)
        key = name, row.type, row.task, row.inputs, row.outputs, repr(row.attrs), row.kernels
        try:
            if key not in self._plans:
                self._plans[key] = self._plan(row)
            return self._device.run_plan(row.type, self._plans[key], {}, "", "")
        except Exception as error:
            plan = self._plans[key] = self._generic(row)
            plan.note(f"The model of {row.type} does not fit this row: {_described(error)}")
            return self._device.run_plan(row.type, plan, {}, "", "")

    def _plan(self, row: Row) -> Plan:
        if row.type not in self._translations:
            return self._generic(row)
        placed = self._placed(row)
        self._translations[row.type](placed)
        return placed.plan

    def _generic(self, row: Row) -> Plan:
        placed = self._placed(row)
        inputs, outputs = ([t for t in side if t] for side in (placed.inputs, placed.outputs))
        generic(placed.plan, inputs, outputs, row.type)
        placed.plan.note("With no model of its own, it is timed as one pass over its operands.")
        return placed.plan

    def _placed(self, row: Row) -> Placed:
        tensors = [
            operand and Tensor.at(slot * SLOT_BYTES, operand.dtype, operand.shape)
            for slot, operand in enumerate((*row.inputs, *row.outputs), 1)
        ]
        inputs, outputs = tensors[: len(row.inputs)], tensors[len(row.inputs) :]
        unclaimed, workspace = [tensor for tensor in outputs if tensor], Arena(0)

        def allocate_output(size_bytes: int) -> int:
            for tensor in unclaimed:
                if tensor.size_bytes == size_bytes:
                    unclaimed.remove(tensor)
                    return tensor.address
            return workspace.allocate(size_bytes)

        plan = Plan(self._device.product, allocate_output, workspace.allocate, values="host")
        return Placed(row, plan, inputs, outputs)
