"""CSV tables as people save them."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from unicodedata import normalize

from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.files import PathLike, read_text, replacing
from npusim.base.units import format_bytes

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 50
_MOST_LINES_IN_A_ROW = 100
_MOST_COLUMNS = 2000
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_TOTALS = ("total", "totals", "grandtotal", "合计", "总计")
_FORMULA = re.compile(r"\s*[=+\-@]")


def column_key(header: str) -> str:
    """A header without its case, spaces and punctuation: "Duration (us)" is "durationus"."""
    return re.sub(r"[\W_]", "", header.lower().replace("\u00b5", "u").replace("\u03bc", "u"))


@dataclass(frozen=True)
class Table:
    """`rows` gives, once, each line that holds something, with its number and stripped cells."""

    columns: dict[str, int]
    width: int
    rows: Iterator[tuple[int, list[str]]]

    def column(self, *keys: str) -> int | None:
        """The position of the first of these columns that the table has."""
        return next((self.columns[key] for key in keys if key in self.columns), None)


def read_table(path: PathLike, is_header: Callable[[Collection[str]], bool], wanted: str) -> Table:
    """`is_header` gets a row's column keys. `wanted` describes such a row, for the message."""
    text = read_text(path, limits.MAX_CSV_BYTES)
    if max(text.count("\n"), text.count("\r")) > limits.MAX_CSV_LINES:
        raise InputError(f"{path}: past the limit of {limits.MAX_CSV_LINES:,} lines. Split it.")
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CSV_LINE_BYTES))
    for delimiter in _DELIMITERS:
        records = _records(_lines(path, text), delimiter)
        for _, header in islice(records, _MOST_TITLE_ROWS):
            keys = [column_key(cell) for cell in header[:_MOST_COLUMNS]]
            if is_header(keys):
                return Table({key: keys.index(key) for key in keys}, len(header), records)
    raise InputError(f"{path}: found no header row with {wanted}")


def _lines(path: PathLike, text: str) -> Iterator[str]:
    for number, line in enumerate(_LINE.finditer(text), 1):
        if line.end() - line.start() > limits.MAX_CSV_LINE_BYTES:
            limit = format_bytes(limits.MAX_CSV_LINE_BYTES)
            raise InputError(f"{path}:{number}: a line past the limit of {limit}. Is it a CSV?")
        yield line[0]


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


def parse_number(text: str) -> float | None:
    """A number with a decimal point or a decimal comma; with both, the last is the decimal one."""
    text = re.sub(r"[\s']", "", normalize("NFKC", text))
    if "," in text and "." in text:
        text = text.replace("," if text.rfind(",") < text.rfind(".") else ".", "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
