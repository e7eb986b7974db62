"""Any job that is not a language model: a workload, a stored trace or a profile."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args
from zipfile import ZipFile

from npusim.analysis.replay import replay
from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.files import PathLike, read_text
from npusim.device import Device
from npusim.frontends.profile import Row, estimate_rows, read_profile
from npusim.frontends.workload import Workload, load_workload, run_workload
from npusim.product import Product
from npusim.trace import load_trace
from npusim.trace.records import Basis, Call

_KINDS = {".yaml": "workload", ".yml": "workload", ".csv": "profile", ".tsv": "profile"}
_PROFILE_PATTERNS = ("kernel_details.csv*", "op_summary*.csv*")
_ZIP_MAGIC = b"PK\x03\x04"
_WORKLOAD_KEY = re.compile(r"""(^|[{,])\s*["']?(tensors|ops)["']?\s*:""", re.MULTILINE)


@dataclass(frozen=True)
class Timing:
    """One run of a job on one chip. `carried_us` is the part of `total_us` that is not estimated.

    `bound` is what limits the kernels that take most of the estimated time.
    """

    total_us: float
    carried_us: float
    bound: str
    basis_share: dict[str, float]


@dataclass(frozen=True)
class Job:
    """Self-contained, so it can be pickled and timed on a machine that lacks its file."""

    name: str
    kind: str
    # Differs between any two jobs that could take different times.
    digest: str
    # Does a timing-only run.
    time_on: Callable[[Product], Timing] = field(repr=False)


def is_job(spec: PathLike) -> bool:
    """False for a model, which is a config.json, its folder, or the name of a preset."""
    path = Path(spec)
    try:
        if path.is_dir():
            has_profile = (any(path.rglob(pattern)) for pattern in _PROFILE_PATTERNS)
            return not (path / "config.json").exists() and any(has_profile)
        if not path.exists():
            return _suffix(path) in {*_KINDS, ".trace"}
        return path.is_file() and _kind(path) != "model"
    except OSError:
        return False


def load_job(path: PathLike) -> Job:
    """A workload YAML, a stored trace, or a profiler's CSV or folder."""
    name, kind = str(path), _kind(Path(path))
    if kind == "model":
        raise InputError(f"{path}: not a workload YAML, a stored trace or a profiler CSV")
    if kind == "trace":
        calls = load_trace(path).calls
        # The archive lists a checksum of each member, which spares reading it all again.
        with ZipFile(path) as archive:
            members = [(member.CRC, member.file_size) for member in archive.infolist()]
        return Job(name, kind, _digest(members), partial(_time_calls, calls))
    if kind == "profile":
        rows = read_profile(path)
        return Job(name, kind, _digest(rows), partial(_time_rows, rows))
    workload = load_workload(path)
    # Not the file's bytes: a tensor may take its shape from a .npy file beside it.
    tensors = {key: tuple(declared.layout) for key, declared in workload.tensors.items()}
    steps = [replace(step, place="") for step in workload.steps]
    return Job(name, kind, _digest((tensors, steps)), partial(_time_workload, workload))


def job_plan(job: Job, product: Product, rate_per_s: float, utilisation: float) -> dict[str, Any]:
    """The fewest cards that run `job` at this rate, with no chip busier than `utilisation`.

    Each chip runs whole jobs, one at a time. The `utilisation` that is given back is that of
    every chip on those cards.
    """
    if not 0 < rate_per_s < math.inf:
        raise InputError(f"the rate must be above zero, in jobs a second, not {rate_per_s:g}")
    if not 0 < utilisation <= 1:
        raise InputError(f"the utilisation must be above 0 and at most 1, not {utilisation:g}")
    timing = job.time_on(product)
    busy_chips = rate_per_s * timing.total_us / 1e6
    chips_per_card = product.interconnect.chips_per_card
    needed_cards = busy_chips / utilisation / chips_per_card
    if not math.isfinite(needed_cards):
        raise InputError("no number of cards serves this rate at this utilisation")
    # Rounded first, so that a rate that just fills its cards does not ask for one more.
    cards = max(1, math.ceil(round(needed_cards, 9)))
    return {
        "product": product.name,
        "cards": cards,
        "chips": cards * chips_per_card,
        "duration_us": timing.total_us,
        "carried_us": timing.carried_us,
        "rate_per_s": rate_per_s,
        "utilisation": busy_chips / (cards * chips_per_card),
        "target_utilisation": utilisation,
        "bound": timing.bound,
        "basis_share": timing.basis_share,
        "evidence": product.evidence,
    }


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _kind(path: Path) -> str:
    try:
        if path.is_dir():
            return "profile"
        with open(path, "rb") as file:
            if file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC or _suffix(path) == ".trace":
                return "trace"
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    if _suffix(path) in _KINDS:
        return _KINDS[_suffix(path)]
    text = read_text(path, limits.MAX_CSV_BYTES)
    if {match[2] for match in _WORKLOAD_KEY.finditer(text)} == {"tensors", "ops"}:
        return "workload"
    return "model" if _suffix(path) == ".json" or text.lstrip().startswith("{") else "profile"


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()


def _time_workload(workload: Workload, product: Product) -> Timing:
    device = Device(product, timing_only=True)
    run_workload(workload, device)
    return _timing((call, 1) for call in device.trace.calls)


def _time_calls(calls: list[Call], product: Product) -> Timing:
    return _timing((call, 1) for call in replay(calls, product).calls)


def _time_rows(rows: list[Row], product: Product) -> Timing:
    estimates = estimate_rows(rows, product)
    carried_us = sum(each.duration_us * each.row.count for each in estimates if not each.call)
    return _timing(((each.call, each.row.count) for each in estimates if each.call), carried_us)


def _timing(calls: Iterable[tuple[Call, float]], carried_us: float = 0.0) -> Timing:
    """Each call comes with how often it runs."""
    by_basis_us = dict.fromkeys(get_args(Basis), 0.0) | {"carried": float(carried_us)}
    by_bound_us: dict[str, float] = {}
    for call, count in calls:
        by_basis_us[call.basis] += count * call.duration_us
        for kernel in call.kernels if call.basis != "carried" else ():
            by_bound_us[kernel.bound] = (
                by_bound_us.get(kernel.bound, 0.0) + count * kernel.duration_us
            )
    total_us = sum(by_basis_us.values())
    bound = max(by_bound_us, key=by_bound_us.__getitem__, default="none")
    shares = {basis: time_us / (total_us or 1) for basis, time_us in by_basis_us.items()}
    return Timing(total_us, by_basis_us["carried"], bound, shares)
