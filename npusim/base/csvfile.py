"""Tables as people save them: CSV, or JSON lines."""

import csv
import io
import json
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain, islice

from npusim.base import limits
from npusim.base.columns import UNITS_US, Column
from npusim.base.errors import InputError
from npusim.base.files import PathLike, read_text, replacing
from npusim.base.units import format_bytes

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 50
_MOST_LINES_IN_A_ROW = 100
_MOST_COLUMNS = 2000
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_JSON = re.compile(r"""^[ \[]*\{\s*["']""", re.MULTILINE)
_TOTALS = ("total", "totals", "grandtotal", "合计", "总计")
_FORMULA = re.compile(r"\s*[=+\-@]")


@lru_cache(maxsize=4096)
def column_key(header: str) -> str:
    """A header without its case, spaces and punctuation: "Duration (us)" is "durationus"."""
    return re.sub(r"[\W_]", "", header.lower().replace("\u00b5", "u").replace("\u03bc", "u"))


def with_units(*keys: str) -> dict[str, float | None]:
    """The keys that a column of times may have, each with the unit that it states."""
    return {key + unit: UNITS_US.get(unit) for key in keys for unit in (*UNITS_US, "")}


@dataclass(frozen=True)
class Table:
    """`rows` gives, once, each line that holds something, with its number and stripped cells."""

    path: str
    keys: list[str]
    width: int
    rows: Iterator[tuple[int, list[str]]]
    delimiter: str = ""
    # The last line, if no line end follows it.
    unended: str = ""
    _line_by_width: dict[int, int] = field(default_factory=dict)

    def column(self, *keys: str) -> int | None:
        """The position of the first of these columns that the table has."""
        key = next((key for key in keys if key in self.keys), None)
        if key and self.keys.count(key) > 1:
            raise InputError(f"{self.path}: two columns are named '{key}'; keep one")
        return None if key is None else self.keys.index(key)

    def cells(self, lines: Sequence[int], cells: Sequence[str]) -> Column:
        return Column(self.path, lines, cells, self.delimiter)

    def unit_us(self, units_us: dict[str, float | None]) -> float | None:
        """What the header states, of the keys from `with_units`."""
        return next((unit for key, unit in units_us.items() if key in self.keys), None)

    def unit_below_us(self, line: int, cell: str, unit_us: float | None) -> float | None:
        """A row of units may state what the header does not, but not contradict it."""
        below_us = UNITS_US.get(column_key(cell))
        if below_us and unit_us and below_us != unit_us:
            message = f"the unit '{cell}' is not the header's; keep one"
            raise InputError(f"{self.path}, line {line}: {message}")
        return unit_us or below_us

    def is_cut(self, last_row: Sequence[str]) -> bool:
        return bool(self.unended) and (
            len(last_row) < self.width or self.unended.count('"') % 2 > 0
        )

    def check_width(self, line: int, row: Sequence[str], may_be_short: bool = False) -> None:
        """A cell too many or too few moves the others. Every row may end with a delimiter."""
        self._line_by_width.setdefault(width := len(row), line)
        widest = max(self._line_by_width)
        fix = f"quote a cell that holds '{self.delimiter}', or remove the extra one"
        if width < self.width and not may_be_short:
            fix = "complete the row, or remove it if it is cut off"
        elif widest > self.width and len(self._line_by_width) > 1:
            line, width = self._line_by_width[widest], widest
        elif not any(row[self.width :]):
            return
        message = f"{width} cells under a header of {self.width}; {fix}"
        raise InputError(f"{self.path}, line {line}: {message}")


def read_table(path: PathLike, is_header: Callable[[Collection[str]], bool], wanted: str) -> Table:
    """`is_header` gets a row's column keys. `wanted` describes such a row, for the message."""
    text = read_text(path, limits.MAX_CSV_BYTES)
    if max(text.count("\n"), text.count("\r")) > limits.MAX_CSV_LINES:
        raise InputError(f"{path}: past the limit of {limits.MAX_CSV_LINES:,} lines. Split it.")
    if _JSON.search(text[:1000]):
        objects = _objects(path, text)
        first = next(objects)
        keys = list(first[1])[:_MOST_COLUMNS]
        if not is_header(keys):
            raise InputError(f"{path}, line {first[0]}: found no keys for {wanted}")
        rows = ((at, [row.get(key, "") for key in keys]) for at, row in chain([first], objects))
        return Table(str(path), keys, len(keys), rows)
    unended = text[max(text.rfind("\n"), text.rfind("\r")) + 1 :].strip()
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CSV_LINE_BYTES))
    for delimiter in _DELIMITERS:
        records = _records(_lines(path, text), delimiter)
        for _, header in islice(records, _MOST_TITLE_ROWS):
            keys = [column_key(cell) for cell in header[:_MOST_COLUMNS]]
            if is_header(keys):
                return Table(str(path), keys, len(header), records, delimiter, unended)
    raise InputError(f"{path}: found no header row with {wanted}")


def _lines(path: PathLike, text: str) -> Iterator[str]:
    for number, line in enumerate(_LINE.finditer(text), 1):
        if line.end() - line.start() > limits.MAX_CSV_LINE_BYTES:
            limit = format_bytes(limits.MAX_CSV_LINE_BYTES)
            raise InputError(f"{path}:{number}: a line past the limit of {limit}. Is it a CSV?")
        yield line[0]


def _objects(path: PathLike, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """JSON lines, with their values as the text that a CSV would hold."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
    for number, line in enumerate(_lines(path, text), 1):
        if line.isspace():
            continue
        try:
            cells = {
                column_key(key): value.strip() if isinstance(value, str) else json.dumps(value)
                for key, value in decoder.decode(line).items()
            }
        except (ValueError, RecursionError, AttributeError):
            message = "not a whole JSON object; write one on each line, with nothing around it"
            raise InputError(f"{path}, line {number}: {message}") from None
        yield number, cells


def _records(lines: Iterator[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """A record that is not valid CSV ends with its line, so a stray quote swallows no others."""
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    ahead = deque(islice(lines, _MOST_LINES_IN_A_ROW))
    number = 1
    while ahead:
        reader = read(ahead, strict=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = next(read([ahead[0]])), 1
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield number, cells
        number += used
        for _ in range(used):
            ahead.popleft()
        ahead.extend(islice(lines, used))


def is_total(cells: Sequence[str]) -> bool:
    """Whether this is the row of sums that a spreadsheet adds."""
    return column_key(next(filter(None, cells), "")) in _TOTALS


def as_text(cell: str) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    return f"'{cell.lstrip()}" if _FORMULA.match(cell) else cell


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Every string stays text in a spreadsheet, so pass numbers as numbers."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row]
        for row in (header, *rows)
    )
    with replacing(path) as file:
        file.write(text.getvalue().encode(errors="replace"))
