"""A trace: what happened on a device."""

from typing import TYPE_CHECKING, Any, get_args

from npusim.base.files import PathLike
from npusim.product import Product
from npusim.trace import storage, summaries
from npusim.trace.records import Basis, Call

if TYPE_CHECKING:
    import pandas as pd


class Trace:
    """The calls made on one product, in order, down to their instructions."""

    def __init__(
        self, product: Product, timing_only: bool, calls: list[Call] | None = None
    ) -> None:
        self.product = product
        self.timing_only = timing_only
        self.calls = calls or []

    @property
    def total_us(self) -> float:
        return sum((call.duration_us for call in self.calls), 0.0)

    @property
    def hazards(self) -> list[dict[str, Any]]:
        return summaries.hazard_entries(self.calls)

    @property
    def ops(self) -> "pd.DataFrame":
        """One row per call."""
        # pandas is slow to import, and a run needs none of it.
        from npusim.trace import frames

        return frames.ops_frame(self.calls, self.product.clock_mhz)

    @property
    def kernels(self) -> "pd.DataFrame":
        """One row per launch."""
        from npusim.trace import frames

        return frames.kernels_frame(self.calls, self.product.clock_mhz)

    @property
    def instructions(self) -> "pd.DataFrame":
        """One row per instruction that did work; a sample where `weight` is above 1."""
        from npusim.trace import frames

        return frames.instructions_frame(self.calls)

    def summary(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        total_us = self.total_us
        shares = dict.fromkeys(get_args(Basis), 0.0)
        for call in self.calls:
            shares[call.basis] += call.duration_us
        return {
            "product": self.product.name,
            "total_us": total_us,
            "basis_share": {b: time_us / (total_us or 1) for b, time_us in shares.items()},
            "evidence": self.product.evidence,
            "timing_only": self.timing_only,
            "hazards": self.hazards,
            "ops": [summaries.call_entry(call, self.product.clock_mhz) for call in self.calls],
        }

    def save(self, path: PathLike) -> None:
        storage.write_trace(path, self.product, self.timing_only, self.calls)

    def __repr__(self) -> str:
        return f"<Trace of {len(self.calls)} calls on {self.product.name}: {self.total_us:.1f} us>"


def load_trace(path: PathLike) -> Trace:
    """Open a stored trace."""
    return Trace(*storage.read_trace(path))
