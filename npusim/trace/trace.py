"""A trace: what happened on a device."""

import re
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, get_args

from npusim.base.files import PathLike
from npusim.base.lazy import LazyPackage
from npusim.base.units import format_count, format_time
from npusim.product import Overrides, Product, load_product
from npusim.trace import storage, summaries
from npusim.trace.elapsed import Elapsed, elapsed
from npusim.trace.records import Basis, Call, calls_interval_us
from npusim.trace.setup import split_setup

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from npusim import analysis
else:
    # pandas and matplotlib are slow to import, and a run needs neither.
    analysis = LazyPackage("npusim.analysis")


class Trace:
    """The calls made on one product, in order, down to their instructions."""

    def __init__(
        self, product: Product, timing_only: bool, calls: list[Call] | None = None
    ) -> None:
        self.product = product
        self.timing_only = timing_only
        self.calls: list[Call] = []
        # The copies and fills of `npusim.acl` and of C programs.
        self.copies: list[Call] = []
        for call in calls or ():
            self.add(call)

    def add(self, call: Call) -> None:
        (self.calls if call.is_listed else self.copies).append(call)

    @property
    def queued(self) -> list[Call]:
        """The calls and the copies, in the order in which the host made them."""
        return (
            sorted(self.calls + self.copies, key=attrgetter("number"))
            if self.copies
            else self.calls
        )

    @property
    def total_us(self) -> float:
        return sum((call.duration_us for call in self.calls), 0.0)

    @property
    def interval_us(self) -> tuple[float, float]:
        """The 80% interval of `total_us`."""
        return calls_interval_us(self.calls)

    @property
    def elapsed(self) -> Elapsed:
        """With the host's time and the overlap of streams, where `total_us` is a plain sum."""
        return elapsed(self.queued, self.product.host.spread)

    @property
    def elapsed_us(self) -> float:
        return self.elapsed.time_us

    def select(
        self,
        region: str | None = None,
        module: str | None = None,
        op: str | None = None,
        setup: bool | None = None,
    ) -> "Trace":
        """The calls that fit every pattern given, in which `*` stands for any text.

        A region or a module also takes those inside it, and needs no outer names.
        `setup` is true for the set-up alone, and false for all the rest.
        """
        part = self.queued if setup is None else split_setup(self.queued)[not setup]
        calls = [
            call
            for call in part
            if _within(call.region, region, "/")
            and _within(call.module, module, ".")
            and (op is None or _matches(call.op, op))
        ]
        return Trace(self.product, self.timing_only, calls)

    @property
    def hazards(self) -> list[dict[str, Any]]:
        return summaries.hazard_entries(self.calls)

    @property
    def ops(self) -> "pd.DataFrame":
        """One row per call."""
        return analysis.frames.ops_frame(self.calls, self.product.clock_mhz)

    @property
    def kernels(self) -> "pd.DataFrame":
        """One row per launch."""
        return analysis.frames.kernels_frame(self.calls, self.product.clock_mhz)

    @property
    def instructions(self) -> "pd.DataFrame":
        """One row per instruction that did work; a sample where `weight` is above 1."""
        return analysis.frames.instructions_frame(self.calls)

    def summary(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        total_us, (low_us, high_us) = self.total_us, self.interval_us
        shares = dict.fromkeys(get_args(Basis), 0.0)
        for call in self.calls:
            shares[call.basis] += call.duration_us
        (setup, work), spread = split_setup(self.queued), self.product.host.spread
        return {
            "product": self.product.name,
            "total_us": total_us,
            "total_low_us": low_us,
            "total_high_us": high_us,
            **summaries.elapsed_entry(self.elapsed),
            "setup": summaries.part_entry(setup, spread),
            "after_setup": summaries.part_entry(work, spread),
            "regions": summaries.region_entries(self.queued, spread),
            "basis_share": {b: time_us / (total_us or 1) for b, time_us in shares.items()},
            "evidence": self.product.evidence,
            "timing_only": self.timing_only,
            "hazards": self.hazards,
            "ops": [summaries.call_entry(call, self.product.clock_mhz) for call in self.calls],
        }

    def save(self, path: PathLike) -> None:
        storage.write_trace(path, self.product, self.timing_only, self.queued)

    def time_by_op(self) -> "pd.DataFrame":
        """Calls, time and bound of each op, the costliest first."""
        return analysis.tables.time_by_op(self)

    def time_by_module(self, roll_up: bool = False) -> "pd.DataFrame":
        """The same for the calls that each PyTorch module makes itself.

        With `roll_up`, numbered layers count as one, and a module includes those inside it.
        """
        return analysis.tables.time_by_module(self, roll_up)

    def time_by_region(self, roll_up: bool = False) -> "pd.DataFrame":
        """Elapsed time of each region. With `roll_up`, names that differ by a last number join."""
        return analysis.tables.time_by_region(self, roll_up)

    def time_by_source(self) -> "pd.DataFrame":
        """Time of each line that made calls, then of each line inside your own kernels."""
        return analysis.tables.time_by_source(self)

    def pipe_utilisation(self) -> "pd.DataFrame":
        """How long each pipe was occupied, averaged over the cores in use."""
        return analysis.tables.pipe_utilisation(self)

    def stalls(self) -> "pd.DataFrame":
        """How long each pipe waited, averaged over the cores, and for which other pipe."""
        return analysis.tables.stalls(self)

    def bytes_by_level(self) -> "pd.DataFrame":
        """What copies read from each memory and wrote to it."""
        return analysis.tables.bytes_by_level(self)

    def compare(self, other: "Trace") -> "pd.DataFrame":
        """Each op in both traces. `speedup` is above 1 where `other` is faster."""
        return analysis.tables.compare(self, other)

    def on(self, product: PathLike | Product, overrides: Overrides = ()) -> "Trace":
        """A timing-only trace of the same calls on another product."""
        return analysis.replay.replay(self.queued, load_product(product, overrides))

    def explain(self, call: int | str | None = None) -> "analysis.explain.Explanation":
        """What bounds a call, and what would help."""
        return analysis.explain.explain(self, call)

    def plot_timeline(
        self,
        call: int | str | None = None,
        cores: int | str | Sequence[str] | None = None,
        ax: "Axes | None" = None,
        by: Literal["stream", "pipe"] | None = None,
    ) -> "Axes":
        """A long run by host, stream and kernel, and a few calls by pipe, unless `by` says which.

        `call` zooms to an index of `ops`, or to the longest call of the op with that name.
        `cores` is how many of each kind to show, their names, or "all".
        """
        return analysis.plots.plot_timeline(self, call, cores, ax, by)

    def plot_roofline(self, ax: "Axes | None" = None) -> "Axes":
        """Each kernel against the product's ceilings."""
        return analysis.plots.plot_roofline(self, ax)

    def plot_bandwidth(self, call: int | str | None = None, ax: "Axes | None" = None) -> "Axes":
        """HBM traffic over time."""
        return analysis.plots.plot_bandwidth(self, call, ax)

    def plot_buffer_use(self, call: int | str | None = None, ax: "Axes | None" = None) -> "Axes":
        """How much of a core's buffers each kernel holds, over time."""
        return analysis.plots.plot_buffer_use(self, call, ax)

    def plot_top_ops(self, count: int = 10, ax: "Axes | None" = None) -> "Axes":
        """The costliest ops, with what bounds each."""
        return analysis.plots.plot_top_ops(self, count, ax)

    def plot_products(
        self, *others: "Trace | Product | PathLike", ax: "Axes | None" = None
    ) -> "Axes":
        """This trace beside others, or beside its own calls on other products."""
        return analysis.plots.plot_products(self, *others, ax=ax)

    def _repr_html_(self) -> str:
        return analysis.display.trace_html(self)

    def __repr__(self) -> str:
        calls, time = format_count(len(self.calls), "call"), format_time(self.elapsed_us)
        return f"<Trace of {calls} on {self.product}: {time}>"


def _matches(text: str, pattern: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.DOTALL))


def _within(path: str, pattern: str | None, mark: str) -> bool:
    if pattern is None:
        return True
    return bool(path) == bool(pattern) and _matches(
        f"{mark}{path}{mark}", f"*{mark}{pattern}{mark}*"
    )


def load_trace(path: PathLike) -> Trace:
    """Open a stored trace."""
    return Trace(*storage.read_trace(path))
