"""Reading `kernel_details.csv`, `op_summary_*.csv` and benchmark tables."""

import json
import math
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, pairwise, zip_longest
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.columns import Column, Floats, durations_us, numbers, times_us
from npusim.base.csvfile import Table, column_key, is_total, read_table, with_units
from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.base.limits import MAX_DIMENSIONS, MAX_PROFILE_ELEMENTS
from npusim.frontends.profile.profile_row import GROUP_ATTRIBUTES, Operand, Row

_PIPES = {"V": "vec", "S": "scalar", "MTE2": "mte2", "MTE3": "mte3"}
_TIMES = {
    "duration": with_units("duration", "taskduration"),
    **{pipe: with_units(f"aiv{key}time", f"{key}time") for pipe, key in _PIPES.items()},
}
_STARTS = with_units("starttime", "taskstarttime")
# Each field's column, by the keys that it has in any version of the files.
_COLUMNS = {
    "name": ("name", "opname"),
    "type": ("type", "optype", "op"),
    "task": ("acceleratorcore", "tasktype"),
    "hf32": ("hf32eligible",),
    "start": tuple(_STARTS),
    "stream": ("streamid",),
    **{
        f"{side}_{part}": tuple(side + key for key in keys)
        for side in ("input", "output")
        for part, keys in {
            "shapes": ["shapes"],
            "dtypes": ["datatypes", "dtypes"],
            "formats": ["formats"],
        }.items()
    },
    **{name: (name,) for name in ("attrs", "cache", "soc", "group", "kernels", "count")},
    **{field: tuple(keys) for field, keys in _TIMES.items()},
}
# Without these, a row cannot be simulated.
_NEEDED = ("input_shapes", "input_dtypes", "output_shapes", "output_dtypes", "attrs")
_MISSING = ("", "N/A", "NULL")
_OMITTED = ("DT_UNDEFINED", "UNDEFINED", "NULL", "N/A", "")
# A spreadsheet takes such a name for a formula, so an export puts an apostrophe before it.
_ESCAPED = re.compile(r"^'(?=[=+\-@])")
_GROUP = re.compile(rf"({'|'.join(GROUP_ATTRIBUTES)})(\d{{1,9}})")
_CUT_NOTE = "The last row is cut off, and its last cell is left out."
_TWICE_NOTE = "The profiler listed this collective twice; it counts once."
_HOW_TO_RECORD = (
    "Record it again with torch_npu.profiler.profile(record_shapes=True, experimental_config="
    "torch_npu.profiler._ExperimentalConfig(profiler_level=torch_npu.profiler.ProfilerLevel"
    ".Level1)), around at least one step on the NPU."
)


def read_profile(path: PathLike) -> list[Row]:
    """The rows of a file, or of the one profile under a folder. Some row must have shapes."""
    path = _file_under(Path(path)) if os.path.isdir(path) else path
    wanted = "an op's name or type, and its shapes or duration. Give a kernel_details.csv."
    table = read_table(path, _is_header, wanted)
    positions = {f: at for f, keys in _COLUMNS.items() if (at := table.column(*keys)) is not None}
    is_table = "cache" in positions or "attrs" in positions
    records, unit_us = _records(table, positions)
    rows: list[Row] = []
    collectives = set()
    for (line, fields), values in zip(
        records.items(), _values(table, records, unit_us), strict=True
    ):
        row = _row(line, fields, values, is_table)
        span = fields["start"], fields["duration"], fields["type"]
        # A start that a spreadsheet has rounded, as 1.7E+15, tells no two rows apart.
        if row.is_collective and all(span) and not re.search(r"^.{,7}E\+", fields["start"]):
            if span in collectives:
                row = replace(row, count=0, notes=(*row.notes, _TWICE_NOTE))
            collectives.add(span)
        rows.append(row)
    if not rows:
        raise InputError(f"{path}: has a header but no rows. {_HOW_TO_RECORD}")
    if not any(any(row.inputs) or any(row.outputs) for row in rows):
        if odd := next((row for row in rows if row.problem), None):
            raise InputError(f"{path}:{odd.line}: {odd.problem}, and no other row has shapes")
        raise InputError(f"{path}: no row has shapes, as in a Level0 profile. {_HOW_TO_RECORD}")
    return rows


def _file_under(folder: Path) -> Path:
    """The two kinds of file hold the same rows, so one is enough."""
    for pattern in ("kernel_details", "op_summary*"):
        found = sorted(p for end in (".csv", ".csv.gz") for p in folder.rglob(pattern + end))
        if len(found) == 1:
            return found[0]
        if found:
            listed = "".join(f"\n  {path}" for path in found[:8])
            raise InputError(f"{folder}: holds {len(found)} profiles. Name one, such as:{listed}")
    raise InputError(f"{folder}: holds no kernel_details.csv or op_summary_*.csv. {_HOW_TO_RECORD}")


def _is_header(keys: Collection[str]) -> bool:
    def has(*fields: str) -> bool:
        return any(key in keys for field in fields for key in _COLUMNS[field])

    return has("name", "type") and has("duration", "input_shapes")


def _records(table: Table, positions: dict[str, int]) -> tuple[dict[int, dict[str, str]], float]:
    """The fields of each task by its line, and the unit of their durations."""
    records: dict[int, dict[str, str]] = {}
    unit_us = table.unit_us(_TIMES["duration"])
    for (line, cells), following in pairwise(chain(table.rows, [(0, [])])):
        is_cut = not following[0] and table.is_cut(cells)
        fields = _fields(table, positions, cells[:-1] if is_cut else cells)
        if not records:
            unit_us = table.unit_below_us(line, fields["duration"], unit_us)
        if not _is_task(fields, cells):
            continue
        if is_cut:
            fields["note"] = _CUT_NOTE
            if any(positions.get(field, -1) >= len(cells) - 1 for field in _NEEDED):
                fields["problem"] = "the row is cut off"
        elif not any(cell[:1] == '"' for cell in cells):
            # With no quoted shape to go by, nothing shows which cells have moved.
            table.check_width(line, cells, may_be_short=True)
            if len(cells) <= max(positions.values()):
                fields["note"] = "The row lacks cells, which are taken to be its last, and empty."
        records[line] = fields
    named = [key for key in table.keys if key.startswith(("duration", "taskduration"))]
    if named and not unit_us:
        message = f"the column '{named[0]}' states no unit of time; name it as in Duration(us)"
        raise InputError(f"{table.path}: {message}")
    return records, unit_us or 1.0


def _values(
    table: Table, records: dict[int, dict[str, str]], unit_us: float
) -> list[dict[str, float]]:
    """Each row's times in microseconds and its count. NaN stands for no number."""
    columns = {
        field: table.cells(list(records), [fields[field] for fields in records.values()])
        for field in (*_TIMES, "count", "start")
    }
    beside = [cell for column in columns.values() for cell in column.cells]
    units_us = {field: table.unit_us(keys) or unit_us for field, keys in _TIMES.items()}
    read = {field: durations_us(columns[field], unit, beside) for field, unit in units_us.items()}
    read["count"] = numbers(columns["count"], beside)
    read["start"] = _starts_us(columns["start"], table.unit_us(_STARTS))
    rows = zip(*(values.tolist() for values in read.values()), strict=True)
    return [dict(zip(read, row, strict=True)) for row in rows]


def _starts_us(column: Column, unit_us: float | None) -> Floats:
    """All or none. The rows can be estimated without them, so bad ones are no error."""
    if column.cells and all(column.cells):
        with suppress(InputError):
            starts_us = times_us(column, unit_us, None)
            if starts_us.any() or len(starts_us) == 1:
                return starts_us
    return np.full(len(column.cells), np.nan)


def _is_task(fields: dict[str, str], cells: list[str]) -> bool:
    """Not a header again, nor a line of totals, units or rules that a spreadsheet added."""
    if fields["duration"][:1].isalpha() and column_key(fields["duration"]) in _COLUMNS["duration"]:
        return False
    if fields["input_dtypes"][:1].isalnum() or fields["output_dtypes"][:1].isalnum():
        return True
    is_named = bool(column_key(fields["name"] + fields["type"]))
    return not is_total(cells) and (is_named or fields["duration"][:1].isdigit())


def _fields(table: Table, positions: dict[str, int], cells: list[str]) -> dict[str, str]:
    shapes_at = positions.get("input_shapes")
    if len(cells) != table.width and shapes_at is not None:
        # Shapes are quoted twice, which finds them in a row that has lost or gained a cell.
        quoted_at = next((at for at, cell in enumerate(cells) if cell[:1] == '"'), shapes_at)
        if quoted_at not in (shapes_at, positions.get("output_shapes")):
            positions = {
                field: at + (quoted_at - shapes_at) * (at >= shapes_at)
                for field, at in positions.items()
                if field not in ("duration", "start", "stream")
            }
    fields = dict.fromkeys((*_COLUMNS, "note", "problem"), "")
    for field, at in positions.items():
        if at < len(cells) and cells[at].upper() not in _MISSING:
            # An East Asian keyboard gives wide digits and letters. Names stay as they are.
            fields[field] = cells[at] if field == "name" else normalize("NFKC", cells[at])
    return fields


def _row(line: int, fields: dict[str, str], values: dict[str, float], is_table: bool) -> Row:
    notes: tuple[str, ...] = (fields["note"],) if fields["note"] else ()
    inputs: tuple[Operand | None, ...] = ()
    outputs, attrs, problem = inputs, {}, ""
    try:
        if fields["problem"]:
            raise InputError(fields["problem"])
        (inputs, input_notes), (outputs, output_notes) = (
            _operands(fields[f"{side}_shapes"], fields[f"{side}_dtypes"], fields[f"{side}_formats"])
            for side in ("input", "output")
        )
        notes += input_notes + output_notes
        attrs = _attrs(fields["attrs"]) if fields["attrs"] else {}
        attrs |= {"hf32": True} if fields["hf32"] == "YES" else {}
        if fields["task"].upper() == "COMMUNICATION":
            attrs = {key: int(n) for key, n in _GROUP.findall(fields["name"])} | attrs
    except InputError as error:
        problem = str(error)
    duration_us = values["duration"] if 0 <= values["duration"] < 1e15 else None
    if duration_us is None and fields["duration"]:
        notes += (f"The duration '{fields['duration'][:40]}' is not a time, and is left out.",)
    count = values["count"] if fields["count"] else 1.0
    if not 0 <= count < 1e12:
        notes += (
            f"The count '{fields['count'][:40]}' is not a number of launches; it is taken as 1.",
        )
        count = 1
    cache: Any = column_key(fields["cache"])
    name, kind = (_ESCAPED.sub("", fields[field]) for field in ("name", "type"))
    return Row(
        line=line,
        name=name or kind,
        type=kind or name or "unnamed",
        task=fields["task"].upper(),
        inputs=inputs,
        outputs=outputs,
        measured_us=duration_us,
        problem=problem,
        attrs=attrs,
        cache=(cache if cache in ("cold", "warm") else "unknown") if is_table else None,
        soc=fields["soc"],
        group=fields["group"],
        kernels=fields["kernels"],
        count=count,
        pipes_us={pipe: values[pipe] for pipe in _PIPES if 0 < values[pipe] < 1e15},
        notes=notes,
        start_us=values["start"] if math.isfinite(values["start"]) else None,
        stream=int(fields["stream"]) if re.fullmatch(r"\d{1,10}", fields["stream"]) else 0,
    )


def _attrs(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(attrs := json.loads(text), dict):
            return attrs
    raise InputError("attrs is not a JSON object")


@lru_cache(maxsize=4096)
def _operands(
    shapes: str, dtypes: str, formats: str
) -> tuple[tuple[Operand | None, ...], tuple[str, ...]]:
    """One side of a row, and what was assumed to read it."""
    if not shapes.strip('"') and not dtypes:
        return (), ()
    if not dtypes:
        listed = (s.strip() for s in shapes.strip('"').split(";"))
        guessed = tuple(Operand(_shape(s), dt.FLOAT16, "ND") if s else None for s in listed)
        return guessed, ("The data types are not recorded, and are taken to be float16.",)
    if not shapes and ";" in dtypes:
        return (), ()
    lists = ([part.strip() for part in s.strip('"').split(";")] for s in (shapes, dtypes, formats))
    operands: list[Operand | None] = []
    notes = []
    for shape, name, layout in zip_longest(*lists, fillvalue=""):
        if name.upper() in _OMITTED or shape.upper() in ("N/A", "NULL"):
            operands.append(None)
            continue
        try:
            dtype = dt.dtype_of(name)
        except InputError:
            dtype = dt.INT8 if re.search(r"(INT|FLOAT)[1-8](?!\d)", name.upper()) else dt.FLOAT16
            notes.append(f"The unknown dtype '{name[:40]}' is taken to be {dtype}.")
        layout = layout.upper().removeprefix("FORMAT_") or "ND"
        operands.append(Operand(_shape(shape), dtype, layout))
    return tuple(operands), tuple(notes)


def _shape(text: str) -> tuple[int, ...]:
    try:
        shape = tuple(int(n) for n in text.strip("[]()").split(",") if n.strip())
    except ValueError:
        raise InputError(f"'{text[:40]}' is not a shape") from None
    if min(shape, default=0) < 0:
        raise InputError(f"the shape '{text[:40]}' has an unknown length")
    if len(shape) > MAX_DIMENSIONS or math.prod(n or 1 for n in shape) > MAX_PROFILE_ELEMENTS:
        raise InputError(f"the shape '{text[:40]}' is larger than any device's memory")
    return shape
