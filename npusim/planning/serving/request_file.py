"""Reading a CSV of real requests: when each came, and its prompt and output tokens."""

import math
import re
import warnings
from collections.abc import Collection

from npusim.base.csvfile import Table, column_key, is_total, parse_number, read_table
from npusim.base.errors import InputError, NpusimWarning
from npusim.base.files import PathLike
from npusim.planning.serving.batching import Request

MOST_TOKENS = 10_000_000

_UNITS_US = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1e6),
    **dict.fromkeys(("ms", "millis", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "microseconds"), 1.0),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-3),
    **dict.fromkeys(("min", "minutes"), 6e7),
}
_TIMES = (
    *("arrival", "arrivaltime", "arrivedat", "arrivaltimestamp", "timestamp", "requesttime"),
    *("starttime", "createdat", "datetime", "time", "offset", "ts", "t"),
)
_ARRIVAL = {name + unit: _UNITS_US.get(unit) for name in _TIMES for unit in (*_UNITS_US, "")}
_FORMS = ("{}tokens", "num{}tokens", "{}len", "{}length", "{}toks", "{}")
_PROMPT, _OUTPUT = (
    [*(form.format(word) for form in _FORMS for word in words), *others]
    for words, others in (
        (("prompt", "input", "context", "prefill"), ("requesttokens", "isl")),
        (("output", "completion", "generated", "response", "decode"), ("osl",)),
    )
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([,.])\d{3})(?:\1\d{3})*")
# A time without a unit is in seconds, unless it is so large as to be a Unix time in a finer unit.
_EPOCHS = ((1e17, 1e-3), (1e14, 1.0), (1e11, 1e3), (-1.0, 1e6))
# A spreadsheet counts days from 1900; these are the years 2009 to 2064.
_SPREADSHEET_DAYS = (40_000, 60_000)

# A cell's location, for messages, and its text.
_Cell = tuple[str, str]


def read_requests(path: PathLike) -> list[Request]:
    """In order of arrival, the first at time zero."""

    def is_header(keys: Collection[str]) -> bool:
        return all(any(key in keys for key in names) for names in (_ARRIVAL, _PROMPT, _OUTPUT))

    table = read_table(path, is_header, "the columns arrival_s, prompt_tokens and output_tokens")
    rows = _cells(path, table)
    unit_us = next(unit for key, unit in _ARRIVAL.items() if key in table.columns)
    if rows and not any(re.search(r"\d", text) for _, text in rows[0]):
        place, unit = rows.pop(0)[0]
        stated_us = _UNITS_US.get(column_key(unit))
        if stated_us and unit_us and stated_us != unit_us:
            raise InputError(f"{place}: the unit '{unit}' is not the header's; keep one")
        unit_us = unit_us or stated_us
    times = [row[0] for row in rows]
    read = (
        (at_us, _tokens(prompt), _tokens(output))
        for at_us, (_, prompt, output) in zip(_arrivals_us(times, unit_us), rows, strict=True)
    )
    kept = sorted((row for row in read if row[1] and row[2]), key=lambda row: row[0])
    if skipped := len(times) - len(kept):
        message = f"{path}: left out the requests with 0 prompt or output tokens ({skipped:,})"
        warnings.warn(message, NpusimWarning, stacklevel=2)
    if not kept or kept[-1][0] - kept[0][0] < 1:
        raise InputError(f"{path}: a rate needs at least two requests at different times")
    return [Request(at_us - kept[0][0], prompt, output) for at_us, prompt, output in kept]


def _cells(path: PathLike, table: Table) -> list[list[_Cell]]:
    """The arrival, the prompt and the output of each row but totals and Markdown fences."""
    positions = [table.column(*names) or 0 for names in (_ARRIVAL, _PROMPT, _OUTPUT)]
    return [
        [(place, row[at] if at < len(row) else "") for at in positions]
        for line, row in table.rows
        if not row[0].startswith("```") and not _is_sum(row, positions[0])
        for place in [f"{path}, line {line}"]
    ]


def _is_sum(row: list[str], arrival_at: int) -> bool:
    """A request of a user named "total" still has a time."""
    return is_total(row) and not re.search(r"\d", "".join(row[arrival_at : arrival_at + 1]))


def _tokens(cell: _Cell) -> int:
    place, text = cell
    # "128.000" may be 128, where "1.024" and "2,000" are counts only with their digits grouped.
    if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        raise InputError(f"{place}: '{text}' is ambiguous; write tokens with digits only")
    count = parse_number(re.sub("[,.]", "", text) if _GROUPED.fullmatch(text) else text)
    if count is None or not 0 <= count <= MOST_TOKENS or count % 1:
        raise InputError(f"{place}: '{text}' is not a count of tokens from 0 to {MOST_TOKENS:,}")
    return int(count)


def _arrivals_us(cells: list[_Cell], unit_us: float | None) -> list[float]:
    if cells and ":" in cells[0][1]:
        return _timestamps_us(cells)
    doubtful = [cell for cell in cells if "," in cell[1] and _GROUPED.fullmatch(cell[1])]
    has_decimal_comma = any(re.search(r",\d*$", t) and not _GROUPED.fullmatch(t) for _, t in cells)
    is_grouped = any("." in text or text.count(",") > 1 for _, text in cells)
    if doubtful and not has_decimal_comma and not is_grouped:
        place, text = doubtful[0]
        raise InputError(f"{place}: the comma in '{text}' is ambiguous; write times without one")
    values = []
    for place, text in cells:
        value = parse_number(text.replace("." if has_decimal_comma else ",", ""))
        if value is None or not math.isfinite(value) or abs(value) > 1e20:
            raise InputError(f"{place}: '{text}' is not an arrival time; write a number")
        values.append(value)
    first_day, last_day = _SPREADSHEET_DAYS
    if values and not unit_us and all(first_day < value < last_day for value in values):
        place, text = cells[0]
        raise InputError(
            f"{place}: '{text}' may be seconds or a spreadsheet's date; name the column arrival_s, "
            "or write times as 2025-01-31 09:30:00.250"
        )
    least = min(map(abs, values), default=0.0)
    scale = unit_us or next(scale for start, scale in _EPOCHS if least > start)
    return [(value - values[0]) * scale for value in values]


def _timestamps_us(cells: list[_Cell]) -> list[float]:
    import pandas as pd

    texts = pd.Series([text for _, text in cells])
    readings = [pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")]
    if readings[0].isna().any():
        is_year_first = bool(re.match(r"\d{4}", cells[0][1]))
        readings = [
            pd.to_datetime(texts, format="mixed", dayfirst=first, utc=True, errors="coerce")
            for first in (False, not is_year_first)
        ]
    advice = "write times as 2025-01-31 09:30:00.250"
    if (unread := readings[0].isna()).any():
        place, text = cells[int(unread.argmax())]
        raise InputError(f"{place}: '{text}' is not a timestamp; {advice}")
    first, *others = ((times - times.iloc[0]) / pd.Timedelta(microseconds=1) for times in readings)
    if others and (differs := first != others[0]).any():
        place, text = cells[int(differs.argmax())]
        raise InputError(f"{place}: the order of day and month in '{text}' is ambiguous; {advice}")
    return [float(time_us) for time_us in first]
