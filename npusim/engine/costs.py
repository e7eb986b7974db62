"""What one instruction costs on a product, with no other core in its way."""

from collections.abc import Hashable
from dataclasses import replace
from math import gcd, prod
from typing import NamedTuple

from npusim.base.errors import ProgramError
from npusim.base.tensor import Space, Tensor, bursts, ceil_div, round_up
from npusim.product import Product
from npusim.product.fields import TWO_SOURCE
from npusim.program import Compute, Copy, Matmul, Step


class CopyCost(NamedTuple):
    name: str
    size_bytes: int
    # What the transfer takes from shared bandwidth: its size, plus the waste of its bursts.
    bus_bytes: float
    hit_us: float
    miss_us: float
    latency_us: float


class ChainCost(NamedTuple):
    duration_us: float
    operations: int
    # Of the scalar unit: issuing the instructions, and handling values while the chain waits.
    issue_us: float = 0.0
    values_us: float = 0.0


def _operations(compute: Compute) -> int:
    return sum(step.elements * step.calls for step in compute.steps)


class Costs:
    """Prices instructions, and remembers the prices: a program repeats few of them."""

    def __init__(self, product: Product) -> None:
        self.product = product
        self.cycle_us = 1 / product.clock_mhz
        self.hbm_read_us_per_byte = 1e6 / product.hbm.bandwidth_bytes_per_s / product.hbm.efficiency
        self.hbm_write_us_per_byte = self.hbm_read_us_per_byte / product.hbm.write_efficiency
        self.l2_us_per_byte = 1e6 / product.l2.bandwidth_bytes_per_s
        self._line_bytes = product.transfers.line_bytes
        self._bank_period_bytes = product.vector.bank_period_bytes
        self._copies: dict[Hashable, CopyCost] = {}
        self._chains: dict[Hashable, ChainCost] = {}

    def copy(self, copy: Copy, far: Tensor, address: int) -> CopyCost:
        """`far` is the end in GM, or else the source; `address` decides its alignment."""
        alignment = gcd(address, self._line_bytes)
        key = (copy.src.space, copy.dst.space, far.dtype, far.shape, far.strides, alignment)
        cost = self._copies.get(key)
        if cost is None:
            cost = self._copies[key] = self._price_copy(copy, far, alignment)
        return cost

    def _price_copy(self, copy: Copy, far: Tensor, alignment: int) -> CopyCost:
        name = f"{copy.src.space}_to_{copy.dst.space}"
        path = self.product.dma.get(name)
        if path is None:
            raise ProgramError(f"{self.product.name} has no DMA path {name}")
        size_bytes = far.footprint_bytes
        bus_bytes, floor_us = float(size_bytes), 0.0
        if far.space is Space.GM:
            transfers = self.product.transfers
            length, outer = bursts(far.shape, far.strides)
            count, item_bytes = prod(n for _, n in outer), far.dtype.size_bytes
            waste_bytes = self._straddled_bytes(
                length * item_bytes, gcd(alignment, far.pitch_bytes)
            )
            bus_bytes += count * (transfers.burst_overhead_bytes + waste_bytes)
            floor_us = max(transfers.interval_us, count * transfers.burst_cycles * self.cycle_us)
        rates = path.rate_bytes_per_cycle, path.miss_rate_bytes_per_cycle
        hit_us, miss_us = (
            max(floor_us, bus_bytes / (rate or rates[0]) * self.cycle_us) for rate in rates
        )
        return CopyCost(name, size_bytes, bus_bytes, hit_us, miss_us, path.latency_us)

    def _straddled_bytes(self, burst_bytes: int, alignment: int) -> int:
        """Mean bytes of the extra line that a burst touches, if it starts at any such multiple."""
        touched_bytes = round_up(burst_bytes, alignment) + self._line_bytes - alignment
        return max(0, touched_bytes - round_up(burst_bytes, self._line_bytes))

    def matmul_us(self, matmul: Matmul) -> float:
        cube, dtype = self.product.cube, matmul.left.dtype
        depth = cube.depth.get(dtype.name) or cube.depth.get("default")
        if depth is None:
            raise ProgramError(f"the cube of {self.product.name} does not multiply {dtype}")
        depth = (matmul.hf32 and cube.hf32_depth) or depth
        (rows, inner), columns = matmul.left.shape, matmul.right.shape[1]
        passes = ceil_div(rows, cube.edge) * ceil_div(columns, cube.edge) * -(-inner // depth)
        return (cube.startup_cycles + passes) * self.cycle_us

    def serial(self, compute: Compute, on_aicpu: bool) -> ChainCost:
        """A chain done one element at a time, by a scalar unit or an AI CPU."""
        elements = _operations(compute)
        if on_aicpu:
            return ChainCost(elements * self.product.aicpu.element_us, elements)
        return ChainCost(elements * self.product.scalar.element_cycles * self.cycle_us, elements)

    def vector(self, compute: Compute) -> ChainCost:
        srcs, period_bytes = compute.srcs, self._bank_period_bytes
        # Two reads share banks unless one lies half a period from the other.
        conflict = (
            len(srcs) < 2 or (srcs[0].address - srcs[1].address) % period_bytes * 2 != period_bytes
        )
        sizes = compute.registers or [(t.shape, t.dtype) for t in (*compute.dsts, *srcs)]
        key = (compute.steps, conflict, *sizes)
        cost = self._chains.get(key)
        if cost is None:
            scalar, in_registers = self.product.scalar, self.product.vector.register_based
            steps = tuple(step for step in compute.steps if step.instruction != "scalar")
            chain = replace(compute, steps=steps)
            # A vector function runs its own loops, so it is issued once.
            issued = 0 if in_registers else max(0, sum(step.calls for step in steps) - 1)
            cost = self._chains[key] = ChainCost(
                (self._function if in_registers else self._chain)(chain, conflict) * self.cycle_us,
                _operations(compute),
                issued * scalar.issue_cycles * self.cycle_us,
                (_operations(compute) - _operations(chain)) * scalar.element_cycles * self.cycle_us,
            )
        return cost

    def _repeats(self, step: Step) -> int:
        return ceil_div(step.elements * step.dtype.size_bytes, self.product.vector.width_bytes)

    def _cycles_per_repeat(self, step: Step, stall_cycles: float = 0.0) -> float:
        vector = self.product.vector
        table = vector.instructions.get(step.instruction, {})
        if step.dtype.name in table:
            return table[step.dtype.name] + stall_cycles
        if "default" not in table:
            raise ProgramError(
                f"{self.product.name} gives no cost for vector.instructions.{step.instruction}"
            )
        return (table["default"] + stall_cycles) * vector.emulation.get(step.dtype.name, 1.0)

    def _chain(self, compute: Compute, conflict: bool) -> float:
        """Each instruction goes from the unified buffer to the unified buffer."""
        vector, cycles = self.product.vector, 0.0
        for step in compute.steps:
            fixed, stall = vector.startup_cycles, 0.0
            if step.instruction in TWO_SOURCE:
                stall = vector.bank_conflict_cycles if conflict else 0.0
                if step.elements * step.dtype.size_bytes % vector.width_bytes:
                    fixed += vector.ragged_cycles
            slope = self._cycles_per_repeat(step, stall) / vector.issue_width
            cycles += step.calls * (fixed + slope * self._repeats(step))
        return cycles

    def _function(self, compute: Compute, conflict: bool) -> float:
        """The chain stays in registers: its arithmetic overlaps its loads and stores."""
        vector = self.product.vector
        arithmetic = sum(
            step.calls * self._repeats(step) * self._cycles_per_repeat(step)
            for step in compute.steps
        )
        loads, stores = (
            [ceil_div(view.size_bytes, vector.width_bytes) for view in views]
            for views in (compute.srcs, compute.dsts)
        )
        loaded, stored = compute.registers or (sum(loads), sum(stores))
        access = max((loaded + stored) / vector.issue_width, stored)
        if conflict and len(loads) > 1:
            access += vector.bank_conflict_cycles * min(loads[:2])
        return vector.startup_cycles + max(arithmetic / vector.issue_width, access)
