"""What can be learnt from a trace."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from npusim.analysis import display, explain, frames, plots, replay, tables

__all__ = ["display", "explain", "frames", "plots", "replay", "tables"]
