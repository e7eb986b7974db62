"""What an instruction costs in one launch: its own time, and what it asks of L2 and HBM."""

from typing import NamedTuple

from npusim.base.tensor import Space
from npusim.engine.costs import Costs
from npusim.engine.traffic import LiveTraffic, SettledTraffic
from npusim.product.fields import KernelConstants
from npusim.program import Compute, Copy, Matmul, Program, Work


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


class Pricer:
    def __init__(
        self, program: Program, costs: Costs, traffic: SettledTraffic | LiveTraffic
    ) -> None:
        self.constants = costs.product.kernels.get(program.kernel) or KernelConstants()
        self._costs, self._traffic = costs, traffic
        self._keyed, self._on_aicpu = program.key is not None, program.unit == "aicpu"
        self._scale = self.constants.instruction_scale
        # No kernel beats the cube's peak, and a mixed one has its scale on the vector side.
        self._cube_scale = max(1.0, self._scale) if program.unit == "cube" else 1.0

    def price(self, work: Work) -> Price:
        """Ask once for each instruction, as it starts: a transfer may change what L2 holds."""
        if type(work) is Copy:
            return self._copy(work)
        if type(work) is Compute:
            if work.pipe.name == "S":
                own_us, operations = self._costs.serial(work, self._on_aicpu)
            else:
                own_us, operations = self._costs.vector(work)
            return Price(work.name, own_us * self._scale, operations)
        assert isinstance(work, Matmul)
        own_us = self._costs.matmul_us(work) * self._cube_scale
        return Price("matmul", own_us, 2 * work.left.elements * work.right.shape[1])

    def _copy(self, copy: Copy) -> Price:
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
            miss_share, written_bytes = self._traffic.access(far, size_bytes, write)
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
