"""Measured collectives: reading their table, and fitting the constants of the links to it."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from npusim.base.columns import numbers
from npusim.base.csvfile import column_key, read_table
from npusim.base.dtypes import UINT8, Array
from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.base.limits import MAX_RANKS
from npusim.base.units import BYTES
from npusim.device import Device
from npusim.kernels.collective import algorithms
from npusim.product import Product
from npusim.trace.records import Call

# By a table's name for it: the op, its algorithm. A gather's or a scatter's size is one part.
_OPS = {
    "allreduce": ("HcclAllReduce", algorithms.all_reduce),
    "allgather": ("HcclAllGather", algorithms.all_gather),
    "reducescatter": ("HcclReduceScatter", algorithms.reduce_scatter),
    "alltoall": ("HcclAlltoAll", algorithms.all_to_all),
    "broadcast": ("HcclBroadcast", algorithms.broadcast),
}
# The constants that are searched for, each with its unit in a file and that unit's size.
_SEARCHED = {
    "interconnect.launch_us": ("us", 1.0),
    "interconnect.efficiency": ("", 1.0),
    "collectives.peer_us": ("us", 1.0),
    "collectives.exchange_launch_us": ("us", 1.0),
    "collectives.exchange_peer_us": ("us", 1.0),
    "collectives.pair_bandwidth_bytes_per_s": ("GB/s", 1e9),
    "collectives.direct_efficiency": ("", 1.0),
    "collectives.ring_launch_us": ("us", 1.0),
    "collectives.ring_step_us": ("us", 1.0),
    "collectives.reducing_share": ("", 1.0),
}
_KNEE, _PRIOR_WEIGHT, _FOLDS, _COVERAGE = 0.05, 0.1, 10, 0.8


class Exchange(NamedTuple):
    """One measured collective. `size_bytes` is what its algorithm takes."""

    chip: str
    kind: str
    ranks: int
    size_bytes: int
    measured_us: float

    @property
    def op(self) -> str:
        return _OPS[self.kind][0]

    def run(self, product: Product) -> Call:
        device = Device(product, timing_only=True)
        parts = self.ranks if self.kind == "reducescatter" else 1
        spare = -self.size_bytes % self.ranks if self.kind == "alltoall" else 0
        # A sweep's largest buffers need not fit beside one another.
        device.memory.capacity_bytes *= MAX_RANKS
        device.call(self.op, device.empty([parts * self.size_bytes + spare], UINT8), self.ranks)
        return device.last_call


def read_exchanges(path: PathLike) -> list[Exchange] | None:
    """None for another kind of file. Rows of other ops, or without a time, are left out."""

    def is_header(keys: Collection[str]) -> bool:
        return {"op", "ranks", "size", "timeus"} <= {*keys}

    try:
        table = read_table(path, is_header, "")
    except InputError:
        return None
    rows = {}
    for line, cells in table.rows:
        table.check_width(line, cells, may_be_short=True)
        row = dict(zip(table.keys, cells, strict=False))
        # The time of a row that counts the bytes moved includes waiting for the peers.
        is_plain = "moved" not in row.get("sizebasis", "")
        if column_key(row.get("op", "")) in _OPS and row.get("timeus") and is_plain:
            rows[line] = row
    columns = (
        numbers(table.cells(list(rows), [row[key] for row in rows.values()]), whole=key != "timeus")
        for key in ("ranks", "size", "timeus")
    )
    found = []
    for (line, row), ranks, size_bytes, time_us in zip(rows.items(), *columns, strict=True):
        try:
            size_bytes = BYTES.parse(row["size"]) if np.isnan(size_bytes) else size_bytes
            if not (2 <= ranks <= MAX_RANKS and 1 <= size_bytes < 2**40 and 0 < time_us < np.inf):
                raise InputError(f"give 2 to {MAX_RANKS} ranks, a size below 1 TiB, and a time")
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        parts = row.get("chip", ""), column_key(row["op"]), int(ranks), round(size_bytes)
        found.append(Exchange(*parts, float(time_us)))
    return found


class Fitted(NamedTuple):
    """A product file's keys, and each row's time without its fold and without its group's size."""

    keys: dict[str, Any]
    case_us: Array
    ranks_us: Array


def fit_exchanges(product: Product, rows: Sequence[Exchange]) -> Fitted:
    places = [key.split(".") for key in _SEARCHED]
    present = np.array([getattr(getattr(product, section), name) for section, name in places])
    measured_us = np.array([row.measured_us for row in rows])
    highest = np.where(
        [unit == "" for unit, _ in _SEARCHED.values()], 1e-9 - np.log(present), np.inf
    )

    def times_us(logs: Array) -> Array:
        changes: dict[str, dict[str, float]] = {}
        for (section, name), value in zip(places, present * np.exp(logs), strict=True):
            changes.setdefault(section, {})[name] = float(value)
        sections = {s: getattr(product, s).model_copy(update=own) for s, own in changes.items()}
        trial = product.model_copy(update=sections)
        hops = (_OPS[row.kind][1](trial, row.ranks, row.size_bytes) for row in rows)
        return np.array(list(map(algorithms.duration_us, hops)))

    def solve(kept: Array) -> Array:
        def residuals(logs: Array) -> Array:
            return np.append(np.log(times_us(logs) / measured_us)[kept], _PRIOR_WEIGHT * logs)

        options: dict[str, Any] = {"loss": "soft_l1", "f_scale": _KNEE, "ftol": 1e-4}
        logs: Array = least_squares(residuals, 0 * present, bounds=(-np.inf, highest), **options).x
        return logs

    def held_out_us(groups: Array) -> Array:
        found_us = np.zeros(len(rows))
        for group in np.unique(groups):
            found_us[groups == group] = times_us(solve(groups != group))[groups == group]
        return found_us

    case_us = held_out_us(np.arange(len(rows)) % _FOLDS)
    errors = abs(np.log(case_us / measured_us))
    keys: dict[str, Any] = {}
    values = present * np.exp(solve(np.ones(len(rows), bool)))
    for (key, (unit, size)), value in zip(_SEARCHED.items(), values, strict=True):
        rounded = float(f"{value / size:.3g}")
        keys[re.sub("_(us|bytes_per_s)$", "", key)] = f"{rounded:g} {unit}" if unit else rounded
    keys["collectives.spread"] = round(float(np.exp(np.quantile(errors, _COVERAGE))), 2)
    return Fitted(keys, case_us, held_out_us(np.array([row.ranks for row in rows])))
