"""Running a profile's rows, in order, on a product."""

from collections.abc import Iterable
from dataclasses import dataclass

from npusim.base.errors import NpusimError, require
from npusim.base.tensor import Tensor
from npusim.device import Device
from npusim.frontends.profile.placing import Placed, UnknownLengthsError, reader_of
from npusim.frontends.profile.profile_row import Row
from npusim.frontends.profile.residency import WORKSPACE_ADDRESS, Addresses
from npusim.kernels.spec import all_kernels
from npusim.ops.call_plan import Plan
from npusim.ops.dry_run import Arena
from npusim.ops.host_ops import generic
from npusim.product import Product
from npusim.trace.records import Basis, Call

NO_LENGTHS = "sequence lengths are not recorded; give --context or --from"
_OTHER_UNITS = {"AI_CPU": "runs on the AI CPU", "DSA_SQE": "runs on the random-number unit"}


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
        """Of one launch. A row that stands for none takes no time."""
        if self.call:
            return self.call.duration_us
        return (self.row.count and self.row.measured_us) or 0.0


def estimate_rows(rows: Iterable[Row], product: Product) -> list[Estimate]:
    replay = _Replay(product)
    return [replay.estimate(row) for row in rows]


def _why_carried(row: Row) -> str:
    if row.is_collective and not (row.type in all_kernels() and any(row.inputs) and row.count):
        return "collective"
    has_shapes = any(row.inputs) or any(row.outputs)
    return _OTHER_UNITS.get(row.task) or row.problem or ("" if has_shapes else "no shapes")


class _Replay:
    """One product running rows. A row that its kernel refuses does not stop the next ones."""

    def __init__(self, product: Product) -> None:
        self._device, self._addresses = Device(product, timing_only=True), Addresses()

    def estimate(self, row: Row) -> Estimate:
        if reason := _why_carried(row):
            return Estimate(row, None, reason)
        # An operand without elements is one that was left out.
        tensors = [
            Tensor.at(address, each.dtype, each.shape) if each and each.size_bytes else None
            for address, each in zip(
                self._addresses.place(row), row.inputs + row.outputs, strict=True
            )
        ]
        inputs, outputs = tensors[: len(row.inputs)], tensors[len(row.inputs) :]
        if row.cache is not None:
            self._device.evict_all()
        for tensor in filter(None, inputs if row.cache == "warm" else ()):
            self._device.warm(tensor)
        note = "With no model of its own, it is timed as one pass over its operands."
        if kernel := all_kernels().get(row.type):
            try:
                plan = self._new_plan()
                if row.size_bytes:
                    reader_of(kernel)(Placed(row, plan, inputs, outputs))
                    require(plan.programs, "it leaves the kernel nothing to do")
                return Estimate(row, self._device.run_plan(row.type, plan, {}, "", ""))
            except UnknownLengthsError:
                return Estimate(row, None, NO_LENGTHS)
            except NpusimError as error:
                if row.is_collective:
                    return Estimate(row, None, "collective")
                note = f"The model of {row.type} does not fit this row: {error}"
        plan = self._new_plan()
        generic(plan, [t for t in inputs if t], [t for t in outputs if t], row.type)
        plan.note(note)
        try:
            return Estimate(row, self._device.run_plan(row.type, plan, {}, "", ""))
        except NpusimError as error:
            return Estimate(row, None, f"cannot be simulated: {error}")

    def _new_plan(self) -> Plan:
        allocate, device = Arena(WORKSPACE_ADDRESS).allocate, self._device
        return Plan(device.product, allocate, allocate, built=device.built, values="host")
