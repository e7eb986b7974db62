"""Reading `kernel_details.csv`, `op_summary_*.csv` and benchmark tables."""

import json
import math
from collections.abc import Collection
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from npusim.base.csvfile import parse_number, read_table
from npusim.base.dtypes import dtype_of
from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.frontends.profile.rows import Operand, Row

# Each field's column, by the keys that it has in any version of the files.
_COLUMNS = {
    "name": ("name", "opname"),
    "type": ("type", "optype", "op"),
    "task": ("acceleratorcore", "tasktype"),
    "duration": ("durationus", "taskdurationus"),
    **{
        f"{side}_{part}": tuple(side + key for key in keys)
        for side in ("input", "output")
        for part, keys in {
            "shapes": ["shapes"],
            "dtypes": ["datatypes", "dtypes"],
            "formats": ["formats"],
        }.items()
    },
    **{name: (name,) for name in ("attrs", "cache", "soc", "group", "kernels")},
}
_MISSING = ("", "N/A", "NULL")
_OMITTED = ("DT_UNDEFINED", "UNDEFINED", "NULL", "")


def read_profile(path: PathLike) -> list[Row]:
    table = read_table(path, _is_header, "an op's name or type, and its shapes or duration")
    positions = {field: table.column(*keys) for field, keys in _COLUMNS.items()}
    rows = []
    for line, cells in table.rows:
        found = {
            f: cells[at] if at is not None and at < len(cells) else ""
            for f, at in positions.items()
        }
        fields = {f: "" if text in _MISSING else text for f, text in found.items()}
        rows.append(_row(line, fields, is_table=positions["cache"] is not None))
    return rows


def _is_header(keys: Collection[str]) -> bool:
    def has(*fields: str) -> bool:
        return any(key in keys for field in fields for key in _COLUMNS[field])

    return has("name", "type") and has("duration", "input_shapes")


def _row(line: int, fields: dict[str, str], is_table: bool) -> Row:
    inputs: tuple[Operand | None, ...] = ()
    outputs, attrs, problem = inputs, {}, ""
    try:
        inputs, outputs = (
            _operands(*(fields[f"{side}_{part}"] for part in ("shapes", "dtypes", "formats")))
            for side in ("input", "output")
        )
        attrs = json.loads(fields["attrs"] or "{}")
    except (InputError, ValueError) as error:
        problem = str(error)
    duration_us = parse_number(fields["duration"])
    cache: Any = (
        fields["cache"].lower() if fields["cache"].lower() in ("cold", "warm") else "unknown"
    )
    return Row(
        line=line,
        name=fields["name"] or fields["type"],
        type=fields["type"] or fields["name"],
        task=fields["task"].upper(),
        inputs=inputs,
        outputs=outputs,
        measured_us=duration_us
        if duration_us is not None and 0 <= duration_us < math.inf
        else None,
        problem=problem,
        attrs=attrs,
        cache=cache if is_table else None,
        soc=fields["soc"],
        group=fields["group"],
        kernels=fields["kernels"],
    )


@lru_cache(maxsize=4096)
def _operands(shapes: str, dtypes: str, formats: str) -> tuple[Operand | None, ...]:
    if not dtypes:
        return ()
    parts = (
        [part.strip() for part in text.strip('"').split(";")] for text in (shapes, dtypes, formats)
    )
    return tuple(
        None
        if dtype.upper() in _OMITTED
        else Operand(
            tuple(int(n) for n in shape.split(",") if n.strip()),
            dtype_of(dtype),
            format.removeprefix("FORMAT_") or "ND",
        )
        for shape, dtype, format in zip_longest(*parts, fillvalue="")
    )
