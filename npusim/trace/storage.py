"""The stored form of a trace: a zip of one JSON document and one `.npy` table, with no pickle."""

import json
import math
import zipfile
import zlib
from dataclasses import asdict, fields
from functools import cache
from typing import Any, cast, get_type_hints

import numpy as np
from pydantic import TypeAdapter

from npusim.base import limits
from npusim.base.dtypes import Array, DType, dtype_of
from npusim.base.errors import InputError
from npusim.base.files import PathLike, replacing
from npusim.base.host import require_memory
from npusim.base.tensor import Scalar, Tensor
from npusim.base.units import format_bytes
from npusim.product import Product, product_state, restore_product
from npusim.trace.records import INSTRUCTION_FIELDS, Call, KernelRun

FORMAT = "npusim-trace"
FORMAT_VERSION = 2
_DOCUMENT, _TABLE = "trace.json", "instructions.npy"
# Parsed JSON takes about this many times its size in memory.
_PARSED_JSON_COPIES = 6


def write_trace(path: PathLike, product: Product, timing_only: bool, calls: list[Call]) -> None:
    runs = {run: n for n, run in enumerate(dict.fromkeys(k for c in calls for k in c.kernels))}
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "product": product_state(product),
        "timing_only": timing_only,
        "runs": [
            _fields(run, hazards=list(map(asdict, run.hazards)), instructions=len(run.instructions))
            for run in runs
        ],
        "calls": [
            _fields(call, kernels=[runs[run] for run in call.kernels])
            | {"hazards": list(map(asdict, call.hazards))}
            | {"arguments": _encode(call.arguments), "outputs": _encode(call.outputs)}
            for call in calls
        ],
    }
    table = np.concatenate([np.empty(0, INSTRUCTION_FIELDS), *(r.instructions for r in runs)])
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        # Members opened by name carry a fixed date, so equal runs give equal files.
        with archive.open(_DOCUMENT, "w", force_zip64=True) as member:
            member.write(json.dumps(document, allow_nan=False).encode())
        with archive.open(_TABLE, "w", force_zip64=True) as member:
            np.save(member, table, allow_pickle=False)


def read_trace(path: PathLike) -> tuple[Product, bool, list[Call]]:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_sizes(archive)
            with archive.open(_DOCUMENT) as member:
                # With no size given, a member that understates its own is expanded in full.
                document = json.loads(member.read(archive.getinfo(_DOCUMENT).file_size))
            if document["version"] not in range(1, FORMAT_VERSION + 1):
                raise InputError(f"trace format {document['version']} is newer; upgrade npusim")
            with archive.open(_TABLE) as member:
                table = np.lib.format.read_array(member, allow_pickle=False)
        runs = _read_runs(document["runs"], table)
        calls = [_read_call({"number": n} | e, runs) for n, e in enumerate(document["calls"])]
        return restore_product(document["product"]), bool(document["timing_only"]), calls
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    except _DAMAGE:
        cause = "not an npusim trace, or a damaged one. `npusim run --trace` makes one."
        raise InputError(f"{path}: {cause}") from None


def _check_sizes(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("other methods expand without a bound")
    total_bytes = sum(member.file_size for member in members)
    json_bytes = archive.getinfo(_DOCUMENT).file_size
    for size_bytes, limit_bytes in (
        (total_bytes, limits.MAX_TRACE_BYTES),
        (json_bytes, limits.MAX_TRACE_JSON_BYTES),
    ):
        if size_bytes > limit_bytes:
            raise InputError(f"expands past the limit of {format_bytes(limit_bytes)}")
    needed_bytes = total_bytes + _PARSED_JSON_COPIES * json_bytes
    require_memory(needed_bytes, "reading it", "Trace a shorter run, or use --timing-only.")


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError),
    *(LookupError, TypeError, ValueError, AttributeError),
)


def _fields(record: KernelRun | Call, **encoded: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)} | encoded


@cache
def _adapters(kind: Any, *others: str) -> dict[str, TypeAdapter[Any]]:
    return {n: TypeAdapter(hint) for n, hint in get_type_hints(kind).items() if n not in others}


def _checked(kind: Any, entry: dict[str, Any], **decoded: Any) -> Any:
    """A record from its entry, with each field that is not already decoded checked for its type."""
    # A field that an earlier format lacks takes its default.
    adapters = _adapters(kind, *decoded).items()
    return kind(**{n: a.validate_python(entry[n]) for n, a in adapters if n in entry}, **decoded)


def _read_runs(entries: list[dict[str, Any]], table: Array) -> list[KernelRun]:
    if table.dtype != INSTRUCTION_FIELDS:
        raise ValueError("the table has other columns")
    runs, first = [], 0
    for entry in entries:
        rows = table[first : (first := first + entry["instructions"])]
        sizes = {"track": len(entry["tracks"]), "label": len(entry["labels"]), "after": len(rows)}
        in_range = all((rows[field] < size).all() for field, size in sizes.items())
        if len(rows) != entry["instructions"] or not in_range:
            raise ValueError("the table does not match the document")
        runs.append(_checked(KernelRun, entry, instructions=rows))
    return runs


def _read_call(entry: dict[str, Any], runs: list[KernelRun]) -> Call:
    kernels = tuple(runs[number] for number in entry["kernels"])
    arguments, outputs = _decode(entry["arguments"]), _decode(entry["outputs"])
    return cast(Call, _checked(Call, entry, kernels=kernels, arguments=arguments, outputs=outputs))


def _encode(value: Any) -> Any:
    """An argument as JSON. Whatever JSON lacks becomes an object whose one key names its type."""
    match value:
        case Tensor():
            address, dtype = value.address, value.dtype.name
            return {"tensor": [address, dtype, value.shape, value.strides, value.origin]}
        case Scalar():
            return {"scalar": [_encode(value.value), value.dtype.name]}
        case DType():
            return {"dtype": value.name}
        case np.dtype() | type():
            return _encode(dtype_of(value))
        case np.generic():
            return _encode(Scalar.of(value))
        case complex():
            return {"complex": repr(value)}
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case dict():
            return {"dict": {key: _encode(item) for key, item in value.items()}}
        case list() | tuple():
            return [_encode(item) for item in value]
    return value


def _decode(value: Any) -> Any:
    match value:
        case {"tensor": [address, dtype, shape, strides, origin]}:
            return Tensor.at(address, dtype_of(dtype), shape, strides)._replace(origin=origin)
        case {"scalar": [number, dtype]}:
            return Scalar(_decode(number), dtype_of(dtype))
        case {"dtype": name}:
            return dtype_of(name)
        case {"complex": text}:
            return complex(text)
        case {"float": text}:
            return float(text)
        case {"dict": items}:
            return {key: _decode(item) for key, item in items.items()}
        case list():
            return tuple(_decode(item) for item in value)
    return value
