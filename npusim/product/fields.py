"""The fields of a product. Python names carry units; YAML keys leave them to the value."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from npusim.base.dtypes import DTYPES, DType
from npusim.base.lazy import LazyPackage
from npusim.base.tensor import Space
from npusim.product.section import (
    ByDType,
    Bytes,
    Casts,
    Clock,
    Count,
    CycleRate,
    Cycles,
    DTypes,
    Flag,
    Names,
    Positive,
    Rate,
    Section,
    Share,
    Spread,
    Time,
    TimeOrZero,
    Whole,
    list_of,
    one_of,
)
from npusim.product.work import Work

if TYPE_CHECKING:
    from npusim import analysis
else:
    analysis = LazyPackage("npusim.analysis")

# The vector instructions that have a cost, by how many tensors each reads.
ONE_SOURCE = (
    *("adds", "muls", "maxs", "abs", "relu", "duplicate", "move", "shift", "cast", "compares"),
    *("reciprocal", "rsqrt", "sqrt", "exp", "ln"),
    *("reduce", "reduce_block", "gather", "transpose", "sort"),
)
TWO_SOURCE = ("add", "sub", "mul", "div", "max", "min", "bitwise", "axpy", "compare", "select")
_OPTIONAL_KERNELS = ("Foreach", "Pows", "Quant", "DequantPerChannel", "AscendQuantV3")


class Vector(Section):
    cores: Count
    dtypes: DTypes
    width_bytes: Bytes
    unified_buffer_bytes: Bytes
    # Whether a chain of instructions runs as one function on registers, with one start-up.
    register_based: bool
    issue_width: Count
    startup_cycles: Positive
    ragged_cycles: Positive
    bank_period_bytes: Bytes
    bank_conflict_cycles: Positive
    instructions: dict[Annotated[str, one_of(*ONE_SOURCE, *TWO_SOURCE)], ByDType]
    emulation: ByDType


class Cube(Section):
    cores: Count
    edge: Count
    depth: ByDType
    # What the FIX pipe can scale a result into as it stores it.
    scaled_dtypes: DTypes
    hf32_depth: Positive | None = None
    # Without it, matmuls and convolutions first cast float32 operands to float16.
    has_float32: Flag = True
    # Of a load into the cube's blocks from rows that do not start on a multiple of 32 bytes.
    unaligned_rate_bytes_per_cycle: CycleRate | None = None
    startup_cycles: Positive
    l1_bytes: Bytes
    l0a_bytes: Bytes
    l0b_bytes: Bytes
    l0c_bytes: Bytes
    bias_bytes: Bytes
    scaling_bytes: Bytes


class ScalarUnit(Section):
    element_cycles: Positive
    queue_depth: Count
    # To issue a vector or cube instruction, a transfer and a flag, and to go round a loop.
    issue_cycles: Cycles = 0.0
    transfer_cycles: Cycles = 0.0
    flag_cycles: Cycles = 0.0
    loop_cycles: Cycles = 0.0
    shared_buffer_bytes: Bytes | None = None


class DmaPath(Section):
    rate_bytes_per_cycle: CycleRate
    miss_rate_bytes_per_cycle: CycleRate | None = None
    latency_us: Time


class L2(Section):
    size_bytes: Bytes
    usable: Share
    # How many times longer L2 takes over rows that many cores ask for at once.
    contention: Positive | None = None
    bandwidth_bytes_per_s: Rate


class Hbm(Section):
    size_bytes: Bytes
    bandwidth_bytes_per_s: Rate
    efficiency: Share
    write_efficiency: Share
    latency_us: Time
    # A core's first read that misses L2 also waits for its address to be translated.
    first_miss_us: TimeOrZero = 0.0


class Transfers(Section):
    interval_us: Time
    line_bytes: Bytes
    burst_overhead_bytes: Bytes
    burst_cycles: Positive


class Launch(Section):
    base_us: Time
    per_core_us: Time
    first_core_share: Share
    # How fast a core gets its instructions while all the cores are fetching them.
    fetch_rate_bytes_per_cycle: CycleRate = 0.25


class AiCpu(Section):
    cores: Count
    # Those that the vector cores lack.
    dtypes: DTypes
    launch_us: Time
    element_us: Time


class Link(Section):
    bandwidth_bytes_per_s: Rate
    latency_us: Time


class Interconnect(Section):
    chips_per_card: Count
    cards_per_server: Count
    host: Link
    card: Link | None = None
    server: Link
    network: Link
    # Whether each pair of a server's chips has its own link, of which `server` gives the sum.
    mesh: Flag
    # Of a collective: the share of a link's rate that a ring reaches, and the time to start one.
    efficiency: Share
    launch_us: Time

    @property
    def chips_per_server(self) -> int:
        return self.chips_per_card * self.cards_per_server


class Collectives(Section):
    """How the library of collectives uses the links. docs/collectives.md describes each field."""

    peer_us: Time
    exchange_launch_us: Time
    exchange_peer_us: Time
    pair_bandwidth_bytes_per_s: Rate
    direct_efficiency: Share
    direct_part_bytes: Bytes
    far_direct_part_bytes: Bytes
    ring_launch_us: Time
    ring_step_us: Time
    reducing_share: Share
    spread: Spread


class Host(Section):
    """What the host spends to queue a call."""

    dispatch_us: TimeOrZero
    # In place of that inside a model, whose Python runs between the calls.
    model_dispatch_us: TimeOrZero
    # For each kernel of a call after the first, and for a whole graph.
    kernel_us: TimeOrZero
    graph_us: TimeOrZero
    spread: Spread
    # A serving engine's, for each step. Under a load it spends more: for each step, for each
    # sequence in a step, and for each request.
    step_us: TimeOrZero
    online_step_us: TimeOrZero
    sequence_us: TimeOrZero
    request_us: TimeOrZero
    # It queues steps ahead, so a busy server takes a request, and answers it, so many steps late.
    lag_steps: Cycles
    # The same engine's outside a graph: for each call of the library, and each Triton kernel.
    serving_call_us: TimeOrZero
    triton_call_us: TimeOrZero
    # Four in five measured steps of whole models lie within this factor of the planned time.
    plan_spread: Spread


class Library(Section):
    """How the vendor's op library behaves on this chip. docs/products.md describes each field."""

    kernels: Annotated[tuple[Annotated[str, one_of(*_OPTIONAL_KERNELS)], ...], list_of(str)]
    arguments: Annotated[str, BeforeValidator(str), one_of("910", "a2", "a3", "950")]
    core_dtypes: dict[str, DTypes]
    core_casts: Casts
    aicpu_casts: Casts
    longest_quantised_row: dict[Annotated[str, one_of(*DTYPES)], Whole | None]
    promotes_as_torch: Flag
    adds_strided: Flag
    checks_ranges: Flag
    saturates_pow: Flag
    needs_aligned_channels: Flag
    needs_blocked_layouts: Flag
    fuses_attention: Flag = True


class Thresholds(Section):
    """Where the library's closed kernels change their tiling."""

    elementwise_share_bytes: Bytes
    least_share_bytes: Bytes
    transpose_share_elements: Whole
    int64_instructions: Whole
    longest_joined_row: Whole
    longest_merged_row: Whole
    least_split_row_bytes: Bytes
    kept_table_share: Share
    kept_matrix_share: Share
    longest_cube_load_bytes: Bytes
    most_key_parts: Whole
    convolution_band_pixels: Whole
    trans_data_share_bytes: Bytes
    least_convolution_slice: Whole


class KernelConstants(Section):
    """Of a class of kernels. One kernel of it may have some of its own."""

    prologue_cycles: Cycles | None = None
    code_bytes: Bytes | None = None
    # On the vector instructions (or a pure cube kernel's matmuls), and on the scalar work.
    instruction_scale: Positive | None = None
    scalar_scale: Positive | None = None
    # Of a Triton kernel: what an instance pays once for each float op on a scalar.
    scalar_setup_cycles: Cycles | None = None
    # Four in five measured times lie within this factor of the simulated one.
    spread: Spread | None = None
    # Format version 1 had this in place of the prologue and the code: the fetch on all the cores.
    startup_us: TimeOrZero | None = None


class Constants(NamedTuple):
    """What applies to one program."""

    prologue_cycles: float = 0.0
    code_bytes: float = 0.0
    instruction_scale: float = 1.0
    scalar_scale: float = 1.0
    spread: float = 2.0
    scalar_setup_cycles: float = 0.0


class Mark(Section):
    """Where a number came from."""

    kind: Literal["published", "fitted", "assumed"]
    source: str


_PATHS = (f"{src}_to_{dst}" for src in Space for dst in Space)


class Product(Section):
    """One chip."""

    name: str
    # The shipped product that this one is, or extends.
    chip: str = ""
    line: str
    family: str
    # What the vendor's compilers call the core, and the kernel languages that they take for it.
    architecture: str
    languages: Names
    evidence: str
    clock_mhz: Clock
    vector: Vector
    cube: Cube
    scalar: ScalarUnit
    dma: dict[Annotated[str, one_of(*_PATHS)], DmaPath]
    transfers: Transfers
    l2: L2
    hbm: Hbm
    launch: Launch
    aicpu: AiCpu
    interconnect: Interconnect
    collectives: Collectives
    host: Host
    library: Library
    tiling: Thresholds
    work: Work
    classes: dict[str, KernelConstants] = Field(default={})
    kernels: dict[str, KernelConstants] = Field(default={})
    # How much further off its times may be, for a chip that borrows another's constants.
    borrowed_spread: Spread = 1.0
    # Filled in by the loader: each dotted key's value as written, and its mark.
    written: dict[str, Any] = Field(default={}, repr=False)
    marks: dict[str, Mark] = Field(default={}, repr=False)

    @property
    def sub_cores(self) -> int:
        """Vector cores that work beside one cube core."""
        return 2 if self.vector.cores >= 2 * self.cube.cores else 1

    def blocks(self, unit: str) -> int:
        """How many blocks run at once on "vector", "cube", "mixed" or "aicpu" cores."""
        if unit == "mixed":
            return min(self.cube.cores, self.vector.cores)
        cores: int = getattr(self, unit).cores
        return cores

    @property
    def usable_l2_bytes(self) -> int:
        return int(self.l2.size_bytes * self.l2.usable)

    @property
    def dtypes(self) -> tuple[DType, ...]:
        """Those that the vector cores or the AI CPU compute in."""
        return self.vector.dtypes + self.aicpu.dtypes

    def multiplies(self, dtype: DType) -> bool:
        """Whether the cube takes a dtype. Only 8-bit ones may exist for the cube alone."""
        is_listed = dtype.name in self.cube.depth or "default" in self.cube.depth
        return is_listed and (dtype.size_bytes == 1 or dtype in self.dtypes)

    def runs_on_core(self, kernel: str, dtype: DType) -> bool:
        """Whether a kernel runs on the vector cores in this dtype, and not on the AI CPU."""
        listed = self.library.core_dtypes.get(kernel)
        return dtype not in self.aicpu.dtypes if listed is None else dtype in listed

    def constants(self, kernel: str, kernel_class: str, unit: str = "vector") -> Constants:
        """A user's kernel and a generic op start up as an elementwise kernel does."""
        found: dict[str, Any] = {}
        if kernel_class in ("user", "generic", "triton"):
            start = self.constants("", "elementwise")
            found = {"prologue_cycles": start.prologue_cycles, "code_bytes": start.code_bytes}
        # A class's scales tell of its vector cores, and say nothing of the cube.
        shared = self.classes.get(kernel_class) or ()
        found |= {
            n: v for n, v in shared if v is not None and not (unit == "cube" and "scale" in n)
        }
        found |= {n: v for n, v in self.kernels.get(kernel) or () if v is not None}
        if (startup_us := found.pop("startup_us", None)) is not None:
            code_bytes = startup_us * self.clock_mhz * self.launch.fetch_rate_bytes_per_cycle
            found |= {"prologue_cycles": 0.0, "code_bytes": code_bytes}
        return Constants(**found)

    def widened(self, spread: float) -> float:
        """A kernel's spread on this chip. The two causes of error are taken as independent."""
        return math.exp(math.hypot(math.log(spread), math.log(self.borrowed_spread)))

    def fetch_us(self, code_bytes: float, cores_share: float) -> float:
        """How long a core waits for its instructions. Other cores queue for the same lines."""
        launch = self.launch
        share = launch.first_core_share + (1 - launch.first_core_share) * cores_share
        return share * code_bytes / launch.fetch_rate_bytes_per_cycle / self.clock_mhz

    def peak_flops_per_s(self, dtype: str = "float16") -> float:
        """Of all the cube cores, with a multiply-add as two."""
        depth = self.cube.depth.get(dtype) or self.cube.depth.get("default", 0.0)
        return 2 * self.cube.cores * self.cube.edge**2 * depth * self.clock_mhz * 1e6

    def capacity_bytes(self, space: Space) -> int:
        if space is Space.GM:
            return self.hbm.size_bytes
        if space is Space.UB:
            return self.vector.unified_buffer_bytes
        if space is Space.SSBUF:
            return self.scalar.shared_buffer_bytes or 0
        if space in (Space.L0A_SCALE, Space.L0B_SCALE):
            return self.capacity_bytes(Space(space.removesuffix("_scale"))) // 16
        size_bytes: int = getattr(self.cube, f"{space}_bytes")
        return size_bytes

    def _repr_html_(self) -> str:
        return analysis.display.product_html(self)

    def __str__(self) -> str:
        if self.chip and self.name != self.chip:
            return f"{self.name} (based on {self.line})"
        return f"{self.line} ({self.name})"
