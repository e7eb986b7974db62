"""CSV tables as people save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.files import PathLike, read_text, replacing

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 50
_MOST_LINES_IN_A_ROW = 100
_FORMULA = re.compile(r"\s*[=+\-@]")


def column_key(header: str) -> str:
    """A header without its case, spaces and punctuation: "Duration (us)" is "durationus"."""
    return re.sub(r"[\W_]", "", header.lower().replace("\u00b5", "u").replace("\u03bc", "u"))


@dataclass(frozen=True)
class Table:
    """`rows` are the lines that hold something, each with its number and its stripped cells."""

    name: str
    columns: dict[str, int]
    width: int
    rows: list[tuple[int, list[str]]]

    def column(self, *keys: str) -> int | None:
        """The position of the first of these columns that the table has."""
        return next((self.columns[key] for key in keys if key in self.columns), None)


def read_table(path: PathLike, is_header: Callable[[Collection[str]], bool], wanted: str) -> Table:
    """`is_header` gets a row's column keys. `wanted` describes such a row, for the message."""
    text = read_text(path, limits.MAX_CSV_BYTES)
    csv.field_size_limit(max(csv.field_size_limit(), 16 << 20))
    lines = io.StringIO(text, newline="").readlines()
    for delimiter in _DELIMITERS:
        records = _records(lines, delimiter)
        for _, header in islice(records, _MOST_TITLE_ROWS):
            keys = [column_key(cell) for cell in header]
            if is_header(keys):
                columns = {key: keys.index(key) for key in keys}
                return Table(str(path), columns, len(keys), list(records))
    raise InputError(f"{path}: found no header row with {wanted}")


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """A record that is not valid CSV ends with its line, so a stray quote swallows no others."""
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    at = 0
    while at < len(lines):
        ahead = range(at, min(len(lines), at + _MOST_LINES_IN_A_ROW))
        reader = read((lines[n] for n in ahead), strict=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = next(read([lines[at][: csv.field_size_limit()]])), 1
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield at + 1, cells
        at += used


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
    text = re.sub(r"[\s']", "", text)
    if "," in text and "." in text:
        text = text.replace("," if text.rfind(",") < text.rfind(".") else ".", "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
