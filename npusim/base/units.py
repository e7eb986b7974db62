"""Quantities written with their unit, such as `192 KiB` or `400 Gb/s`."""

import math
import re
from dataclasses import dataclass

from npusim.base.errors import InputError

_QUANTITY = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)", re.DOTALL)
_DECIMAL = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES = _DECIMAL | {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
# Past these, in any base unit, a simulated time may overflow.
_LEAST, _MOST = 1e-12, 1e21


@dataclass(frozen=True)
class Dimension:
    """A kind of quantity, with the worth of each of its units."""

    name: str
    example: str
    units: dict[str, float]

    def parse(self, text: object) -> float:
        """The positive value of `text`, in this dimension's base unit."""
        match = _QUANTITY.fullmatch(str(text).strip())
        fix = f"write a {self.name} such as '{self.example}'"
        if match is None:
            raise InputError(f"'{text}' is not a number with a unit; {fix}")
        number, unit = match.groups()
        if not unit:
            raise InputError(f"'{text}' has no unit; {fix}")
        if unit.startswith(","):
            raise InputError(f"'{text}' has a comma; {fix}, with a point for any decimals")
        scale = self.units.get("".join(unit.split()))
        if scale is None:
            raise InputError(f"'{unit}' is not a unit of {self.name}; {fix}")
        value = float(number) * scale
        if not 0 < value < math.inf:
            raise InputError(f"'{text}' must be finite and greater than zero")
        if not _LEAST <= value <= _MOST:
            raise InputError(f"'{text}' is far from any real {self.name}; {fix}")
        return value


BYTES = Dimension("size", "192 KiB", {f"{p}B": scale for p, scale in _PREFIXES.items()})
BYTES_PER_S = Dimension(
    "rate",
    "1.6 TB/s",
    {f"{p}B/s": scale for p, scale in _PREFIXES.items()}
    | {p + bit: scale / 8 for p, scale in _DECIMAL.items() for bit in ("b/s", "bit/s", "bps")},
)
BYTES_PER_CYCLE = Dimension("rate per cycle", "128 B/cycle", {"B/cycle": 1.0})
MICROSECONDS = Dimension(
    "time",
    "2 us",
    {"ps": 1e-6, "ns": 1e-3, "us": 1.0, "\u00b5s": 1.0, "\u03bcs": 1.0, "ms": 1e3, "s": 1e6},
)
MEGAHERTZ = Dimension("frequency", "1800 MHz", {"Hz": 1e-6, "kHz": 1e-3, "MHz": 1.0, "GHz": 1e3})


def format_bytes(size_bytes: float) -> str:
    for prefix in ("Ti", "Gi", "Mi", "Ki"):
        if size_bytes >= _PREFIXES[prefix]:
            return f"{size_bytes / _PREFIXES[prefix]:.4g} {prefix}B"
    return f"{size_bytes:.0f} B"


def format_interval(low_us: float, high_us: float) -> str:
    """Without the unit, and with no more digits than an error bar has."""
    digits = 0 if low_us >= 100 else 1 if low_us >= 1 else 2
    return f"{low_us:,.{digits}f} to {high_us:,.{digits}f}"


def time_unit(time_us: float) -> tuple[str, float]:
    """The unit that suits a time, and its worth in microseconds."""
    # What would be rounded up to 1,000 takes the next unit.
    return ("s", 1e6) if time_us >= 999_500 else ("ms", 1e3) if time_us >= 999.5 else ("µs", 1.0)


def format_time(*times_us: float) -> str:
    """A time, or the two ends of a range, to three digits and in the unit that suits the first."""
    unit, unit_us = time_unit(times_us[0])
    values = (time_us / unit_us for time_us in times_us)
    texts = (f"{v:,.{0 if v >= 99.95 or not v else 1 if v >= 9.995 else 2}f}" for v in values)
    return f"{' to '.join(texts)} {unit}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
