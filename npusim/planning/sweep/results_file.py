"""A sweep's CSV, which is also the record that lets it resume."""

import csv
import io
import itertools
import math
import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from npusim.base import limits
from npusim.base.csvfile import as_text, write_table
from npusim.base.errors import InputError, NpusimWarning
from npusim.base.files import PathLike
from npusim.planning.sweep.points import Point
from npusim.planning.sweep.subjects import FIRST_COLUMNS, Columns, Outcome


def header_of(points: Sequence[Point], columns: Columns) -> list[str]:
    # The id comes last, so a line that holds a whole one was written to its end.
    return ["product", *points[0].changes, *columns, "point_id"]


def row_of(point: Point, outcome: Outcome, columns: Columns) -> list[object]:
    results = (outcome.get(name, "" if kind is str else None) for name, kind in columns.items())
    return [point.base.name, *point.changes.values(), *results, point.id]


class SweepFile:
    """Rows are appended as they finish, and put in order at the end."""

    def __init__(self, path: PathLike, points: Sequence[Point], columns: Columns) -> None:
        self._path, self._points, self._columns = Path(path), points, columns
        self._header = header_of(points, columns)
        # A pipe or a device can be neither read back nor rewritten.
        self.is_stream = os.path.exists(path) and not os.path.isfile(path)
        if os.path.isdir(path):
            raise InputError(f"{path}: is a folder. Name a file, such as sweep.csv.")

    def resume(self) -> dict[str, Outcome]:
        """The outcomes that the file holds, by id. Points that failed are left to run again."""
        if self.is_stream:
            return {}
        try:
            outcomes = self._read() if self._path.exists() else {}
        except OSError as error:
            raise InputError(f"{self._path}: cannot resume it: {error.strerror}") from None
        self.write(outcomes)
        return outcomes

    def append(self, point: Point, outcome: Outcome) -> None:
        if self.is_stream:
            return
        row = row_of(point, outcome, self._columns)
        cells = (as_text(c) if isinstance(c, str) else c for c in row)
        try:
            with open(self._path, "a", encoding="utf-8", errors="replace", newline="") as file:
                csv.writer(file).writerow(cells)
        except OSError as error:
            raise InputError(f"{self._path}: cannot write it: {error.strerror}") from None

    def write(self, outcomes: Mapping[str, Outcome]) -> None:
        rows = (row_of(p, outcomes[p.id], self._columns) for p in self._points if p.id in outcomes)
        write_table(self._path, self._header, rows)

    def _read(self) -> dict[str, Outcome]:
        # Not the shared reader: an interrupted sweep may have left half a character at the end.
        with open(self._path, "rb") as file:
            size_bytes = min(os.fstat(file.fileno()).st_size, limits.MAX_CSV_BYTES)
            text = file.read(size_bytes).decode("utf-8-sig", "replace")
        if ",".join(self._header).startswith(text.strip()):
            return {}
        first, *lines = io.StringIO(text, newline="").readlines()
        header = _cells(first)
        is_known = any(name in header for name in FIRST_COLUMNS)
        if header[:1] != ["product"] or header[-2:] != self._header[-2:] or not is_known:
            cause = "is not a sweep's file, or its header or separators were changed"
            raise InputError(f"{self._path}: {cause}. Remove it, or name another.")
        ids = {point.id for point in self._points}
        outcomes, others = {}, 0
        for line in filter(str.strip, lines):
            cells = _cells(line)
            is_whole = len(cells) == len(header) and len(cells[-1]) == len(self._points[0].id)
            if is_whole and cells[-1] in ids:
                if outcome := _outcome(dict(zip(header, cells, strict=True)), self._columns):
                    outcomes[cells[-1]] = outcome
            elif is_whole or line.endswith(("\r", "\n")):
                # Any other line was cut off by an interrupted sweep.
                others += 1
        if others:
            self._keep_copy(others)
        return outcomes

    def _keep_copy(self, others: int) -> None:
        names = (Path(f"{self._path}.{number}.bak") for number in itertools.count(1))
        copy = next(name for name in names if not os.path.lexists(name))
        shutil.copyfile(self._path, copy)
        cause = f"{others} of its rows are from another job, product or settings, and are left out"
        message = f"{self._path}: {cause}. The file as it was is now {copy}"
        warnings.warn(message, NpusimWarning, stacklevel=2)


def _cells(line: str) -> list[str]:
    """Parses one line alone, so that an unclosed quote does not run into the next lines."""
    try:
        return [cell.strip() for cell in next(csv.reader([line]), [])]
    except csv.Error:
        return []


def _outcome(cells: dict[str, str], columns: Columns) -> Outcome | None:
    try:
        # Only a cost may be missing, where there is no price.
        given = [name for name in columns if cells[name] or not name.startswith("cost")]
        outcome = {name: columns[name](cells[name]) for name in given}
    except (KeyError, ValueError):
        return None
    numbers = (value for value in outcome.values() if isinstance(value, float))
    return outcome if not outcome["error"] and all(map(math.isfinite, numbers)) else None
