"""What an instruction costs in one launch: its own time, and what it asks of L2 and HBM."""

from typing import TYPE_CHECKING, NamedTuple

from npusim.base.tensor import Space
from npusim.engine.costs import Costs
from npusim.engine.traffic import Traffic
from npusim.program import Compute, Copy, Deferred, Loop, Matmul, Program, SetFlag, WaitFlag, Work

if TYPE_CHECKING:
    from npusim.engine.block import Block


class Price(NamedTuple):
    name: str
    # On the instruction's own pipe. Transfers that share L2 or HBM may take longer.
    own_us: float
    operations: int = 0
    size_bytes: int = 0
    latency_us: float = 0.0
    # On each shared link, if nothing else used it.
    hbm_us: float = 0.0
    l2_us: float = 0.0
    hbm_read_bytes: float = 0.0
    hbm_written_bytes: float = 0.0
    # The scalar unit's work within a chain, and how much of `own_us` the pipe waits for that.
    scalar_us: float = 0.0
    idle_us: float = 0.0


class Pricer:
    def __init__(self, program: Program, costs: Costs, traffic: Traffic) -> None:
        product, scalar = costs.product, costs.product.scalar
        self.constants = product.constants(program.kernel, program.kernel_class, program.unit)
        self._costs, self.traffic = costs, traffic
        self._keyed, self._on_aicpu = program.key is not None, program.unit == "aicpu"
        self._scale = self.constants.instruction_scale
        # No kernel beats the cube's peak, and a mixed one has its scale on the vector side.
        self._cube_scale = max(1.0, self._scale) if program.unit == "cube" else 1.0
        # An AI CPU runs ordinary code, and has no pipes to issue to.
        cycle_us = costs.cycle_us * (not self._on_aicpu)
        self.prologue_us = self.constants.prologue_cycles * cycle_us
        cores_share = min(1.0, program.block_dim / product.blocks(program.unit))
        self.fetch_us = product.fetch_us(self.constants.code_bytes, cores_share) * bool(cycle_us)
        cycles: dict[type, float] = {
            **dict.fromkeys((Compute, Deferred, Matmul), scalar.issue_cycles),
            **dict.fromkeys((SetFlag, WaitFlag), scalar.flag_cycles),
            Copy: scalar.transfer_cycles,
            # A traced kernel costs what its body would, whose own arithmetic takes no time.
            Loop: 0.0 if program.traced else scalar.loop_cycles,
        }
        scalar_scale = 1.0 if program.unit == "cube" else self.constants.scalar_scale
        self.issue_us = {k: n * cycle_us * scalar_scale for k, n in cycles.items()}

    def price(self, work: Work, block: "Block") -> Price:
        """Ask once for each instruction, as it starts: a transfer may change what L2 holds."""
        if type(work) is Copy:
            return self._copy(work, block)
        if type(work) is Compute:
            scale = self.constants.scalar_scale
            if work.pipe.name == "S":
                own_us, operations, *_ = self._costs.serial(work, self._on_aicpu)
                return Price(work.name, own_us * (1.0 if self._on_aicpu else scale), operations)
            busy_us, operations, issue_us, values_us = self._costs.vector(work)
            busy_us, scalar_us = busy_us * self._scale, (issue_us + values_us) * scale
            own_us = max(busy_us, issue_us * scale) + values_us * scale
            return Price(
                work.name, own_us, operations, scalar_us=scalar_us, idle_us=own_us - busy_us
            )
        assert isinstance(work, Matmul)
        own_us = self._costs.matmul_us(work) * self._cube_scale
        return Price("matmul", own_us, 2 * work.left.elements * work.right.shape[1])

    def as_first_miss(self, price: Price) -> Price:
        miss_share = price.hbm_read_bytes / price.size_bytes
        latency_us = price.latency_us + miss_share * self._costs.product.hbm.first_miss_us
        return price._replace(latency_us=latency_us)

    def _copy(self, copy: Copy, block: "Block") -> Price:
        costs, write = self._costs, copy.dst.space is Space.GM
        far = copy.dst if write else copy.src
        # The blocks of a keyed program must cost alike, so only the operand's alignment counts.
        cost = costs.copy(copy, far, far.origin if self._keyed else far.address)
        name, size_bytes, bus_bytes, hit_us, miss_us, latency_us = cost
        rate = copy.rate_bytes_per_cycle
        paced_us = size_bytes / rate * costs.cycle_us if rate else 0.0
        if far.space is not Space.GM or not size_bytes:
            return Price(name, max(hit_us, paced_us), 0, size_bytes, latency_us)
        if copy.bypass_l2:
            miss_share, written_bytes, l2_us = (0.0, bus_bytes, 0.0) if write else (1.0, 0.0, 0.0)
        else:
            miss_share, written_bytes = self.traffic.access(far, size_bytes, write, block)
            l2_us = bus_bytes * costs.l2_us_per_byte
        read_bytes = miss_share * size_bytes
        if copy.contended and (contention := costs.product.l2.contention):
            # The queue for a line also stands still while the line is fetched.
            hits_us = size_bytes * (1 - miss_share) * costs.l2_us_per_byte * contention
            l2_us = max(l2_us, hits_us + read_bytes * costs.hbm_read_us_per_byte)
        own_us = max(hit_us + miss_share * (miss_us - hit_us), paced_us)
        latency_us += miss_share * costs.product.hbm.latency_us
        hbm_us = miss_share * bus_bytes * costs.hbm_read_us_per_byte
        hbm_us += written_bytes * costs.hbm_write_us_per_byte
        return Price(
            name, own_us, 0, size_bytes, latency_us, hbm_us, l2_us, read_bytes, written_bytes
        )
