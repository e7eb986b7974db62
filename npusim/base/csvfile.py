"""CSV tables as people save them."""

import csv
import io
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice

from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.files import PathLike, read_text

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 50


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
    for delimiter in _DELIMITERS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            for header in islice(reader, _MOST_TITLE_ROWS):
                keys = [column_key(cell) for cell in header]
                if is_header(keys):
                    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
                    columns = {key: keys.index(key) for key in keys}
                    return Table(str(path), columns, len(keys), [r for r in rows if any(r[1])])
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: not valid CSV: {error}") from None
    raise InputError(f"{path}: found no header row with {wanted}")


def parse_number(text: str) -> float | None:
    """A number with a decimal point or a decimal comma; with both, the last is the decimal one."""
    text = re.sub(r"[\s']", "", text)
    if "," in text and "." in text:
        text = text.replace("," if text.rfind(",") < text.rfind(".") else ".", "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
