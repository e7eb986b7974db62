"""Changes that might speed up a call or a whole run, each tried by simulating it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import isclose
from typing import Any

from npusim.analysis import markup
from npusim.analysis.critical_path import totals_us
from npusim.analysis.overview import time_parts_us
from npusim.analysis.replay import replay
from npusim.base.errors import NpusimError
from npusim.base.tensor import Tensor, bursts, ceil_div
from npusim.base.units import format_time
from npusim.kernels.spec import Tiling
from npusim.product import Product, load_product
from npusim.trace import Trace
from npusim.trace.groups import launches
from npusim.trace.records import Call

_LEAST_GAIN = 0.01
# A cause with less of the time than this is not worth a simulation.
_LEAST_SHARE = 0.05
# Changes that simulate every kernel of a run again are tried for only this many of its bounds.
_MOST_BOUNDS = 2
_GRAPH = "A graph in place of the calls between two waits of the host"
# Numbers of earlier calls to replay to warm L2. The first that gives the same traffic is used.
_LEAD_INS = (0, 2, 8, 32, 128, 512)
_FINEST_LINE_BYTES = 32
_HOST_COSTS = ("dispatch", "model_dispatch", "kernel", "graph")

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
        if self.description == _GRAPH:
            return "torch.npu.graph"
        if self.tiling is None:
            return " ".join(f"--set {k}={v}" for k, v in self.overrides.items())
        return f"tiling=Tiling({', '.join(f'{k}={v}' for k, v in self.tiling.chosen().items())})"

    def __str__(self) -> str:
        result = f"{format_time(self.duration_us)}, {self.gain:.0%} less"
        return f"{self.description}: {result} ({self.change})"


def suggestions_html(suggestions: Sequence[Suggestion]) -> str:
    rows = [
        (s.description, format_time(s.duration_us), f"{s.gain:.0%}", s.change) for s in suggestions
    ]
    return markup.table(("What would help", ">Time", ">Saves", "Change"), rows) if rows else ""


def suggest_for_run(trace: Trace) -> list[Suggestion]:
    """The changes that shorten the elapsed time, best first."""
    product, calls, time_us = trace.product, trace.queued, trace.elapsed_us
    parts_us, found = time_parts_us(trace), []
    baselines_us: dict[Callable[[Call], bool], float] = {}

    def attempt(
        description: str,
        overrides: dict[str, Any],
        is_same: Callable[[Call], bool],
        changed: Sequence[Call] = calls,
    ) -> None:
        if is_same not in baselines_us:
            baselines_us[is_same] = _elapsed_us(trace, calls, {}, is_same)
        gain = 1 - _elapsed_us(trace, changed, overrides, is_same) / baselines_us[is_same]
        if gain >= _LEAST_GAIN:
            found.append(Suggestion(description, time_us * (1 - gain), gain, overrides))

    if parts_us["host"] >= _LEAST_SHARE * time_us > 0:
        attempt(_GRAPH, {}, _is_any, _as_graphs(calls))
        attempt("A host twice as fast", _host_costs(product, 0.5), _is_any)
    # An old trace may hold a call that is now refused, and a change may not suit an op.
    links = {"interconnect": parts_us["collectives"], "link": parts_us["copies"]}
    for description, overrides, _ in _products(calls, product, links, time_us):
        with suppress(NpusimError):
            attempt(description, overrides, _takes_cores)
    runs = launches(filter(_takes_cores, calls)).items()
    bounds_us = totals_us((run.bound, count * run.duration_us) for run, count in runs)
    # Faster kernels would only leave the device idle for longer.
    bounds = list(bounds_us.items())[: _MOST_BOUNDS * (trace.elapsed.limit == "device")]
    for description, overrides, _ in _products(calls, product, dict(bounds), time_us):
        with suppress(NpusimError):
            attempt(description, overrides, _is_own)
    return sorted(found, key=lambda suggestion: suggestion.duration_us)


def _host_costs(product: Product, factor: float) -> dict[str, Any]:
    costs_us = {name: getattr(product.host, f"{name}_us") for name in _HOST_COSTS}
    return {f"host.{name}": f"{factor * cost_us:.6g}us" for name, cost_us in costs_us.items()}


def _is_any(call: Call) -> bool:
    return True


def _takes_cores(call: Call) -> bool:
    return all(kernel.unit != "link" for kernel in call.kernels)


def _is_own(call: Call) -> bool:
    return call.arguments is None


def _elapsed_us(
    trace: Trace, calls: Sequence[Call], overrides: dict[str, Any], is_same: Callable[[Call], bool]
) -> float:
    if not any(call.host_us for call in trace.queued):
        # A trace that was stored without the host's time is compared without it.
        overrides = overrides | _host_costs(trace.product, 0)
    return replay(calls, load_product(trace.product, overrides), is_same).elapsed_us


def _as_graphs(calls: Sequence[Call]) -> list[Call]:
    return [
        replace(call, dispatch="graph" if call.host_after or not position else "within")
        for position, call in enumerate(calls)
    ]


def suggest_changes(
    trace: Trace, index: int, path_us: Mapping[str, float]
) -> tuple[float, list[Suggestion]]:
    """The call's time when run again unchanged, and the changes that beat it, best first."""
    call, product = trace.calls[index], trace.product
    earlier, baseline_us = _lead_in(trace, index)
    found = []
    changes = *_tilings(call), *_products([call], product, path_us, call.duration_us)
    for description, overrides, tiling in changes:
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


def _products(
    calls: Sequence[Call], product: Product, path_us: Mapping[str, float], whole_us: float
) -> Iterator[_Change]:
    kernels = launches(calls)

    def matters(*causes: str) -> bool:
        return sum(path_us.get(cause, 0.0) for cause in causes) >= _LEAST_SHARE * whole_us > 0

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
    if matters("interconnect"):
        links = {
            name: getattr(product.interconnect, name) for name in ("card", "server", "network")
        }
        changes["Twice the bandwidth between chips"] = {
            f"interconnect.{name}.bandwidth": doubled(link.bandwidth_bytes_per_s)
            for name, link in links.items()
            if link and link.bandwidth_bytes_per_s
        } | {"collectives.pair_bandwidth": doubled(product.collectives.pair_bandwidth_bytes_per_s)}
    if matters("vector", "cube", "scalar", "dma", "latency"):
        changes["A clock a quarter faster"] = {"clock": f"{1.25 * product.clock_mhz:.6g}MHz"}
        if any(kernel.block_dim > 1 for kernel in kernels):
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
                for kernel in kernels
                if (own := product.kernels.get(kernel.name)) and own.prologue_cycles
            },
        }
    if matters("hbm", "l2", "dma") and len(calls) == 1 and is_unaligned(calls[0], product):
        description = "Finer memory lines, which suggests what aligned rows would save"
        changes[description] = {"transfers.line": f"{_FINEST_LINE_BYTES}B"}
    return ((description, overrides, None) for description, overrides in changes.items())
