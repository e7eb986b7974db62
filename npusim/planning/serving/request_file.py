"""Reading real requests, as CSV or JSON lines: when each came, and its prompt and output tokens."""

import re
import warnings
from collections.abc import Collection

import numpy as np

from npusim.base.columns import UNITS_US, Column, Floats, numbers, times_us
from npusim.base.csvfile import Table, column_key, is_total, read_table, with_units
from npusim.base.errors import InputError, NpusimWarning
from npusim.base.files import PathLike
from npusim.planning.serving.batching import Request

MOST_TOKENS = 10_000_000

_ARRIVAL = with_units(
    *("arrival", "arrivaltime", "arrivedat", "arrivaltimestamp", "timestamp", "requesttime"),
    *("starttime", "createdat", "datetime", "time", "offset", "ts", "t"),
)
_FORMS = ("{}tokens", "num{}tokens", "{}len", "{}length", "{}toks", "{}")
_PROMPT, _OUTPUT = (
    [*(form.format(word) for form in _FORMS for word in words), *others]
    for words, others in (
        (("prompt", "input", "context", "prefill"), ("requesttokens", "isl")),
        (("output", "completion", "generated", "response", "decode"), ("osl",)),
    )
)
_MOONCAKE = {"timestamp", "inputlength", "outputlength"}


def read_requests(path: PathLike) -> list[Request]:
    """In order of arrival, the first at time zero."""

    def is_header(keys: Collection[str]) -> bool:
        return all(any(key in keys for key in names) for names in (_ARRIVAL, _PROMPT, _OUTPUT))

    table = read_table(path, is_header, "the columns arrival_s, prompt_tokens and output_tokens")
    too_few = InputError(f"{path}: a rate needs at least two requests at different times")
    (arrivals, *counts), unit_us = _columns(table)
    if not arrivals.cells:
        raise too_few
    at_us = times_us(arrivals, unit_us, _usual_unit_us(table))
    prompts, outputs = map(_tokens, counts)
    kept = np.flatnonzero(prompts * outputs)
    if skipped := len(at_us) - len(kept):
        message = f"{path}: left out the requests with 0 prompt or output tokens ({skipped:,})"
        warnings.warn(message, NpusimWarning, stacklevel=2)
    if not len(kept) or np.ptp(at_us[kept]) < 1:
        raise too_few
    kept = kept[np.argsort(at_us[kept], kind="stable")]
    fields = at_us[kept] - at_us[kept[0]], prompts[kept].astype(int), outputs[kept].astype(int)
    return list(map(Request, *(field.tolist() for field in fields)))


def _usual_unit_us(table: Table) -> float | None:
    """Mooncake counts milliseconds. Traces that borrow its names count either those or seconds."""
    keys = set(table.keys) - {""}
    if keys == {*_MOONCAKE, "hashids"}:
        return UNITS_US["ms"]
    return None if keys >= _MOONCAKE else UNITS_US["s"]


def _columns(table: Table) -> tuple[list[Column], float | None]:
    """The arrivals, the prompts and the outputs, and the unit that is stated for the first."""
    positions = [table.column(*names) or 0 for names in (_ARRIVAL, _PROMPT, _OUTPUT)]
    unit_us = table.unit_us(_ARRIVAL)
    lines: list[int] = []
    rows = []
    for line, row in table.rows:
        cells = [row[at] if at < len(row) else "" for at in positions]
        # A request of a user named "total" still has a time.
        if not re.search(r"\d", cells[0]) and (is_total(row) or row[0].startswith(("```", "#"))):
            continue
        if not lines and not re.search(r"\d", "".join(cells)):
            unit_us = table.unit_below_us(line, cells[0], unit_us)
        elif column_key(cells[0]) not in _ARRIVAL:
            table.check_width(line, row)
            lines.append(line)
            rows.append(cells)
    columns = [table.cells(lines, [row[at] for row in rows]) for at in range(3)]
    return columns, unit_us


def _tokens(column: Column) -> Floats:
    counts = numbers(column, whole=True)
    is_count = (counts >= 0) & (counts <= MOST_TOKENS) & (np.floor(counts) == counts)
    column.refuse(~is_count, f"{{}} is not a count of tokens from 0 to {MOST_TOKENS:,}")
    return counts
