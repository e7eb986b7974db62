"""What happened, as DataFrames and as a stored file."""

from npusim.trace.trace import Trace, load_trace

__all__ = ["Trace", "load_trace"]
