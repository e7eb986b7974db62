"""Changes that might speed up a call, each tried by simulating it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import isclose
from typing import Any

from npusim.analysis.replay import replay
from npusim.base.errors import NpusimError
from npusim.base.tensor import Tensor, bursts, ceil_div
from npusim.kernels.spec import Tiling
from npusim.product import Product, load_product
from npusim.trace import Trace
from npusim.trace.records import Call

_LEAST_GAIN = 0.01
# Numbers of earlier calls to replay to warm L2. The first that gives the same traffic is used.
_LEAD_INS = (0, 2, 8, 32, 128, 512)
_FINEST_LINE_BYTES = 32

_Change = tuple[str, dict[str, Any], Tiling | None]


@dataclass(frozen=True)
class Suggestion:
    """A change, as product `overrides` or the call's `tiling`, and the call's time with it.

    `gain` is the share of the time that it saves.
    """

    description: str
    duration_us: float
    gain: float
    overrides: dict[str, Any] = field(default_factory=dict)
    tiling: Tiling | None = None

    @property
    def change(self) -> str:
        """The change as a user would write it."""
        if self.tiling is None:
            return " ".join(f"--set {k}={v}" for k, v in self.overrides.items())
        return f"tiling=Tiling({', '.join(f'{k}={v}' for k, v in self.tiling.chosen().items())})"

    def __str__(self) -> str:
        result = f"{self.duration_us:.2f} µs, {self.gain:.0%} less"
        return f"{self.description}: {result} ({self.change})"


def suggest_changes(
    trace: Trace, index: int, path_us: Mapping[str, float]
) -> tuple[float, list[Suggestion]]:
    """The call's time when run again unchanged, and the changes that beat it, best first."""
    call, product = trace.calls[index], trace.product
    earlier, baseline_us = _lead_in(trace, index)
    found = []
    for description, overrides, tiling in (*_tilings(call), *_products(call, product, path_us)):
        changed = call if tiling is None else replace(call, tiling=tiling.chosen())
        try:
            again = replay([*earlier, changed], load_product(product, overrides)).calls[-1]
        except NpusimError:
            # Such as a tile that does not fit, or an op that takes no tiling.
            continue
        if (gain := 1 - again.duration_us / baseline_us) >= _LEAST_GAIN:
            found.append(Suggestion(description, again.duration_us, gain, overrides, tiling))
    return baseline_us, sorted(found, key=lambda suggestion: suggestion.duration_us)


def is_unaligned(call: Call, product: Product) -> bool:
    """Whether a tensor's address or row stride is not a multiple of the memory line size."""
    line_bytes = product.transfers.line_bytes
    tensors = [t for t in (*(call.arguments or {}).values(), *call.outputs) if type(t) is Tensor]
    return any(
        offset_bytes % line_bytes
        for t in tensors
        if t.size_bytes > line_bytes
        for offset_bytes in (
            t.address,
            *(stride * t.dtype.size_bytes for stride, _ in bursts(t.shape, t.strides)[1]),
        )
    )


def _lead_in(trace: Trace, index: int) -> tuple[list[Call], float]:
    """Earlier calls that leave L2 as the call found it, and the call's time after them."""
    call = trace.calls[index]
    for count in _LEAD_INS:
        earlier = trace.calls[max(0, index - count) : index]
        again = replay([*earlier, call], trace.product).calls[-1]
        # A run with data skips no iterations, so a timing-only replay matches it only closely.
        tolerance = 1e-6 if trace.timing_only else 0.01
        pairs = zip(_hbm_bytes(again), _hbm_bytes(call), strict=True)
        if count >= index or all(isclose(a, b, rel_tol=tolerance) for a, b in pairs):
            break
    return earlier, again.duration_us


def _hbm_bytes(call: Call) -> tuple[int, int]:
    runs = call.kernels
    return sum(run.hbm_read_bytes for run in runs), sum(run.hbm_written_bytes for run in runs)


def _tilings(call: Call) -> Iterator[_Change]:
    own = Tiling(**call.tiling)
    if own.buffers == 1:
        yield "Double buffering", {}, replace(own, buffers=2)
    if own.cores:
        yield "Leaving the number of cores to the op", {}, replace(own, cores=None)
    if own.tile_elements:
        yield "Leaving the size of a tile to the op", {}, replace(own, tile_elements=None)
        yield "A tile twice as large", {}, replace(own, tile_elements=2 * own.tile_elements)
        return
    longest = max(call.kernels, key=lambda kernel: kernel.duration_us)
    if longest.unit == "vector" and longest.tiles > longest.block_dim and longest.outputs:
        mean = ceil_div(longest.outputs[0].elements, longest.tiles)
        yield "A larger tile", {}, replace(own, tile_elements=1 << max(1, mean).bit_length())


def _products(call: Call, product: Product, path_us: Mapping[str, float]) -> Iterator[_Change]:
    def matters(*causes: str) -> bool:
        return sum(path_us.get(cause, 0.0) for cause in causes) >= 0.05 * call.duration_us

    def doubled(bytes_per_s: float) -> str:
        return f"{2 * bytes_per_s / 1e9:.6g}GB/s"

    changes: dict[str, dict[str, Any]] = {}
    if matters("hbm", "l2"):
        for name, memory in (("hbm", product.hbm), ("l2", product.l2)):
            rate = doubled(memory.bandwidth_bytes_per_s)
            changes[f"Twice the {name.upper()} bandwidth"] = {f"{name}.bandwidth": rate}
    if matters("link"):
        rate = doubled(product.interconnect.host.bandwidth_bytes_per_s)
        changes["Twice the bandwidth to the host"] = {"interconnect.host.bandwidth": rate}
    if matters("vector", "cube", "scalar", "dma", "latency"):
        changes["A clock a quarter faster"] = {"clock": f"{1.25 * product.clock_mhz:.6g}MHz"}
        if any(kernel.block_dim > 1 for kernel in call.kernels):
            vector, cube = 2 * product.vector.cores, 2 * product.cube.cores
            changes["Twice the cores"] = {"vector.cores": vector, "cube.cores": cube}
    if matters("aicpu"):
        changes["Twice the AI CPUs"] = {"aicpu.cores": 2 * product.aicpu.cores}
    if matters("launch"):
        changes["A launch at half the cost"] = {
            "launch.base": f"{product.launch.base_us / 2:.6g}us",
            "launch.per_core": f"{product.launch.per_core_us / 2:.6g}us",
            "launch.fetch_rate": f"{2 * product.launch.fetch_rate_bytes_per_cycle:.6g}B/cycle",
            **{
                f"kernels.{kernel.name}.prologue_cycles": round(own.prologue_cycles / 2)
                for kernel in call.kernels
                if (own := product.kernels.get(kernel.name)) and own.prologue_cycles
            },
        }
    if matters("hbm", "l2", "dma") and is_unaligned(call, product):
        description = "Finer memory lines, which suggests what aligned rows would save"
        changes[description] = {"transfers.line": f"{_FINEST_LINE_BYTES}B"}
    return ((description, overrides, None) for description, overrides in changes.items())
