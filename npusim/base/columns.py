"""Numbers and times, read a column at a time: one cell may show how the others are written.

A column that still has two readings is refused.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError, NpusimWarning

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.float64]

UNITS_US = {
    **dict.fromkeys(("us", "usec", "microseconds"), 1.0),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1e6),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e3),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-3),
    **dict.fromkeys(("min", "minutes"), 6e7),
}
_UNIT = rf"(?i)(?<=\d)\s*({'|'.join(UNITS_US)})$"
# By the decimal mark. The other mark, a space or an apostrophe may group digits.
_NUMBER = {
    mark: rf"[-+]?(?:(?:[1-9]\d{{0,2}}([{group} '])(?:\d{{2,3}}\1)*\d{{3}}|\d+)"
    rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?".replace(r"\d", "[0-9]")
    for mark, group in (".,", ",.")
}
_CLOCK = r"(?i)^(?:([0-9]+):)?([0-9]+):([0-5][0-9](\.[0-9]+)?) ?(?:([ap])\.?m\.?)?z?$"
_SHORT_DATE = r"^(\d\d?)[-/.](\d\d?)[-/.](?:20)?(\d\d)(?!\d),?"
_ZONE = r"(?i):\d\d(?:\.\d+)? ?(?:[ap]m ?)?(?:z|utc|gmt|[-+]\d)"
_FULL_TIMES = "write times as 2025-01-31 09:30:00.250"
# The years 2001 to 2099 as Unix times, and 2009 to 2064 as a spreadsheet counts days.
_UNIX_US = (1e15, 4.1e15)
_SPREADSHEET_DAYS = (40_000, 60_000)


@dataclass(frozen=True)
class Column:
    """The cells under one header, with their lines. JSON has no `delimiter`."""

    path: str
    lines: Sequence[int]
    cells: Sequence[str]
    delimiter: str = ","

    def refuse(self, is_bad: Any, message: str) -> None:
        """Raises for the first bad cell, if there is one. `{}` stands for its text."""
        if np.any(is_bad):
            at = int(np.argmax(is_bad))
            said = message.replace("{}", repr(self.cells[at][:40]))
            raise InputError(f"{self.path}, line {self.lines[at]}: {said}")


def numbers(column: Column, beside: Sequence[str] = (), whole: bool = False) -> Floats:
    """NaN where a cell is no number. Cells `beside` the column may show its decimal mark."""
    point, comma = _readings(column.cells)
    if not column.delimiter:
        return point
    if whole:
        point, comma = (np.where(np.floor(each) == each, each, np.nan) for each in (point, comma))
    doubtful = (point < comma) | (point > comma)
    marks = _marks(point, comma)
    if doubtful.any() and not marks:
        marks = _marks(*_readings(beside))
    if not marks:
        has_point = np.abs(point) < np.abs(comma)
        if whole:
            # Nobody gives a count three decimals after a comma, but a program may after a point.
            doubtful &= has_point
        elif column.delimiter != ";":
            # A point groups digits only in the locales that part cells with semicolons.
            doubtful &= ~has_point
    if len(marks) != 1:
        column.refuse(
            doubtful,
            "the comma or point in {} may mark decimals or group digits; write the column "
            "without grouping, as 1260 or 1.26",
        )
    first, second = (comma, point) if marks == {","} else (point, comma)
    return np.where(np.isnan(first), second, first)


def durations_us(column: Column, unit_us: float, beside: Sequence[str] = ()) -> Floats:
    """In the unit that a cell states, as `25 ms` does, or else in `unit_us`."""
    values, units_us = _with_units(column, beside)
    with np.errstate(over="ignore"):
        return values * np.where(np.isnan(units_us), unit_us, units_us)


def times_us(column: Column, unit_us: float | None, usual_unit_us: float | None) -> Floats:
    """Since the first cell. Bare numbers that are no Unix times are in `usual_unit_us`."""
    if any(":" in cell or "\uff1a" in cell for cell in column.cells[:2]):
        texts = _texts(column.cells).str.replace(r"(:\d\d),(?=\d+\b(?![-/.]))", r"\1.", regex=True)
        is_clock = re.match(_CLOCK, texts[0])
        return _clock_us(column, texts) if is_clock else _dates_us(column, texts)
    values, units_us = _with_units(column)
    column.refuse(~(np.abs(values) < 1e20), f"{{}} is not a number or a time; {_FULL_TIMES}")
    if not np.isnan(units_us).all():
        values = values * np.where(np.isnan(units_us), unit_us or np.nan, units_us)
        column.refuse(np.isnan(values), "{} has no unit, though others have; give it one")
        unit_us = 1.0
    if np.abs(values).min() >= 1e9:
        is_rounded = _texts(column.cells).str.fullmatch(r"\d(?:[.,]\d{1,5})?E\+\d\d")
        column.refuse(is_rounded, "a spreadsheet has rounded {}; export it with all its digits")
    since: Floats = values - values[0]
    return since * (unit_us or _unstated_unit_us(column, values, usual_unit_us))


def _texts(cells: Sequence[str]) -> pd.Series[str]:
    """Without wide digits, typographic signs, or what keeps a cell as text in a spreadsheet."""
    import pandas as pd

    texts = pd.Series(cells, dtype=object)
    if not (joined := "".join(cells)).isascii():
        signs = str.maketrans("\u2212\u2019\u03bc年月日", "-'u-- ")
        texts = texts.str.normalize("NFKC").str.translate(signs).str.strip()
    return texts.str.strip("'=\" \t") if "'" in joined or "=" in joined else texts


def _readings(cells: Sequence[str]) -> tuple[Floats, Floats]:
    """With a decimal point, and with a decimal comma."""
    codes, found = _texts(cells).factorize()
    # Arrow's strings, which pandas may choose, have no back-references in patterns.
    distinct: Any = found.astype(object)

    def reading(mark: str, group: str) -> Floats:
        valid = distinct.where(distinct.str.fullmatch(_NUMBER[mark]), "nan")
        plain = valid.str.translate(str.maketrans(mark, ".", f"{group} '"))
        values: Floats = np.asarray(plain, dtype=np.float64)[codes]
        return values

    return reading(".", ","), reading(",", ".")


def _marks(point: Floats, comma: Floats) -> set[str]:
    """The decimal marks without which some cell is no number."""
    pairs = (".", point, comma), (",", comma, point)
    return {mark for mark, own, other in pairs if (np.isnan(other) & ~np.isnan(own)).any()}


def _with_units(column: Column, beside: Sequence[str] = ()) -> tuple[Floats, Floats]:
    """Each number, and the unit written after it or NaN."""
    texts = _texts(column.cells)
    if not re.search("[sSnN]", "".join(texts.tolist())):
        return numbers(column, beside), np.full(len(texts), np.nan)
    units = texts.str.extract(_UNIT, expand=False).fillna("").str.lower().map(UNITS_US)
    bare = replace(column, cells=texts.str.replace(_UNIT, "", regex=True).tolist())
    return numbers(bare, beside), np.asarray(units, np.float64)


def _unstated_unit_us(column: Column, values: Floats, usual_unit_us: float | None) -> float:
    least, most = values.min(), values.max()
    for unit_us in (1e6, 1e3, 1.0, 1e-3):
        if _UNIX_US[0] <= least * unit_us and most * unit_us < _UNIX_US[1]:
            return unit_us
    fix = "put the unit in the column's name, as in arrival_s or arrival_ms"
    if usual_unit_us == 1e6 and _SPREADSHEET_DAYS[0] < least and most < _SPREADSHEET_DAYS[1]:
        message = f"{{}} may be seconds or a spreadsheet's date; {fix}, or {_FULL_TIMES}"
        column.refuse(values % 1 > 0, message)
    column.refuse(np.abs(values) >= 1e9, f"the unit of {{}} is not clear; {fix}")
    column.refuse(not usual_unit_us, f"{{}} may be in seconds or milliseconds; {fix}")
    return usual_unit_us or np.nan


def _clock_us(column: Column, texts: pd.Series[str]) -> Floats:
    """Times without a date: 18:15:46, or 15:46.7 as a spreadsheet shows minutes and seconds."""
    parts = texts.str.extract(_CLOCK)
    hours, minutes, seconds = (parts[at].to_numpy(np.float64) for at in range(3))
    has_hours, half = ~np.isnan(hours), parts[4].fillna("").str.lower().to_numpy()
    is_odd = np.isnan(seconds) | (has_hours != has_hours[0]) | ((half == "") != (half[0] == ""))
    column.refuse(is_odd, f"{{}} is not a time like the first; {_FULL_TIMES}")
    column.refuse(
        not has_hours[0] and parts[3].isna().all(),
        f"{{}} may be hours and minutes, or minutes and seconds; {_FULL_TIMES}",
    )
    hours = np.where(half == "", np.nan_to_num(hours), hours % 12 + 12 * (half == "p"))
    times_s = 3600 * hours + 60 * minutes + seconds
    turn, turn_s = ("midnight", 86_400) if has_hours[0] else ("the hour", 3600)
    if np.ptp(times_s) > turn_s / 2:
        message = f"{{}} may be out of order or past {turn}; {_FULL_TIMES}"
        column.refuse(np.diff(times_s, prepend=times_s[0]) < 0, message)
    since_us: Floats = np.round((times_s - times_s[0]) * 1e6, 3)
    return since_us


def _dates_us(column: Column, texts: pd.Series[str]) -> Floats:
    import pandas as pd

    def reading(dates: pd.Series[str]) -> Floats:
        # pandas would make up what a cell leaves out, and take "now" for a time.
        dates = dates.where(dates.str.contains(r"(?<![.\d])\d{4}\b.*\d:\d|^\d{4}-\d\d-\d\d$"), "")
        times = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
        if times.isna().any():
            # Nor may it swap a day and a month, as it would in 2025-13-01.
            dates = dates.mask(dates.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)"), "")
            times = pd.to_datetime(dates, format="mixed", utc=True, errors="coerce")
        return np.asarray((times - times[0]) / pd.Timedelta(microseconds=1), np.float64)

    spellings = [texts]
    if texts.str.match(_SHORT_DATE).any():
        orders = r"20\3-\1-\2", r"20\3-\2-\1"
        spellings = [texts.str.replace(_SHORT_DATE, order, regex=True) for order in orders]
    readings = sorted(map(reading, spellings), key=lambda each: int(np.isnan(each).sum()))
    best, other = readings[0], readings[-1]
    column.refuse(np.isnan(best), f"{{}} is not a timestamp; {_FULL_TIMES}")
    if not np.isnan(other).any():
        message = f"the order of day and month in {{}} is ambiguous; {_FULL_TIMES}"
        column.refuse(best != other, message)
    has_zone = texts.str.contains(_ZONE)
    column.refuse(has_zone != has_zone[0], "of {} and the first time, only one has a time zone")
    if not (best % 6e7).any() and len(np.unique(best)) < len(best):
        message = f"{column.path}: the times have no seconds, so each minute's rows come at once"
        warnings.warn(message, NpusimWarning, stacklevel=2)
    return best
