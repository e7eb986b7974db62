"""What the planner is asked, checked before any work starts."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from numbers import Integral, Real

from npusim.base.dtypes import DType, dtype_of
from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.planning.serving.load import Targets
from npusim.planning.serving.request_file import MOST_TOKENS

_MOST_COUNT = 1_000_000
_WHOLE = {
    **dict.fromkeys(("prompt", "output"), (1, MOST_TOKENS)),
    **dict.fromkeys(("max_cards", "cards", "tp", "pp", "ep", "batch"), (1, _MOST_COUNT)),
    "seed": (0, 2**63),
}
_REAL = {
    "rate": (1e-6, 1e9, "requests a second"),
    "ttft": (1e-6, math.inf, "milliseconds"),
    "tpot": (1e-6, math.inf, "milliseconds"),
    "overhead": (0, 1e6, "milliseconds"),
    "percentile": (1, 100, "a percentile"),
    "reserve": (0, 0.99, "a share of HBM"),
    "utilisation": (0.001, 1, "a share of the time"),
    "price": (0, 1e15, "the price of a card-hour"),
}
_LAYOUT = ("cards", "tp", "pp", "ep", "batch")
_MODEL = ("prompt", "output", "ttft", "tpot", "weights", "kv_cache", "reserve", "overhead", "price")
_SEARCH = ("rate", "requests", "percentile", "max_cards", "seed")
_DTYPES = ("bfloat16", "float16", "int8", "float8_e4m3fn", "float8_e5m2")


@dataclass(frozen=True)
class Question:
    """The options of `npusim plan`, under the same names and in the same units."""

    prompt: int | None = None
    output: int | None = None
    rate: float | None = None
    requests: PathLike | None = None
    ttft: float | None = None
    tpot: float | None = None
    percentile: float | None = None
    max_cards: int | None = None
    seed: int | None = None
    cards: int | None = None
    tp: int | None = None
    pp: int | None = None
    ep: int | None = None
    batch: int | None = None
    weights: str | None = None
    kv_cache: str | None = None
    reserve: float | None = None
    overhead: float | None = None
    utilisation: float | None = None
    # One price for all products, or a price by product, where "" stands for all the others.
    price: float | Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        for name in self._given():
            value = getattr(self, name)
            for each in value.values() if isinstance(value, Mapping) else [value]:
                _check(name, each)

    @property
    def is_fixed(self) -> bool:
        return any(name in _LAYOUT for name in self._given())

    @property
    def targets(self) -> Targets:
        given = {"ttft_ms": self.ttft, "tpot_ms": self.tpot, "percentile": self.percentile}
        return Targets(**{name: value for name, value in given.items() if value is not None})

    def check_for_job(self) -> None:
        self._allow(("rate", "utilisation", "price"), "a workload, a trace or a profile")
        self._require(("rate",), "the times a second that the job runs")

    def check_for_model(self) -> None:
        if self.is_fixed:
            self._allow(_MODEL + _LAYOUT, "a fixed layout (--cards, --tp, --pp, --ep, --batch)")
            self._require(("batch", "prompt", "output"), "a fixed layout is timed on one batch")
        elif self.requests is None:
            self._allow(_MODEL + _SEARCH, "a model")
            advice = "or else --requests FILE.csv, or a fixed layout with --cards, --tp and --batch"
            self._require(("prompt", "output", "rate"), advice)
        else:
            self._allow(_MODEL + _SEARCH, "a model")
            unused = ("prompt", "output", "seed")
            self._allow(tuple(n for n in self._given() if n not in unused), "--requests")

    def _given(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]

    def _allow(self, names: tuple[str, ...], case: str) -> None:
        if extra := [_flag(name) for name in self._given() if name not in names]:
            raise InputError(f"leave out {', '.join(extra)}: of no use with {case}")

    def _require(self, names: tuple[str, ...], why: str) -> None:
        if missing := [_flag(name) for name in names if name not in self._given()]:
            raise InputError(f"give {', '.join(missing)} ({why})")


def serving_dtype(name: str, spec: object) -> DType:
    with suppress(InputError):
        if (dtype := dtype_of(spec)).name in _DTYPES:
            return dtype
    raise InputError(f"{_flag(name)} must be bfloat16, float16, int8 or float8, not '{spec}'")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _check(name: str, value: object) -> None:
    if name in _WHOLE:
        least, most = _WHOLE[name]
        if not (isinstance(value, Integral) and least <= int(value) <= most):
            span = f"from {least} to {most:,}"
            raise InputError(f"{_flag(name)} must be a whole number {span}, not {value!r}")
    elif name in _REAL:
        low, high, meaning = _REAL[name]
        if not (isinstance(value, Real) and low <= float(value) <= high):
            span = f"from {low:g} to {high:g}" if high < math.inf else "above 0"
            raise InputError(f"{_flag(name)} ({meaning}) must be a number {span}, not {value!r}")
    elif name in ("weights", "kv_cache"):
        serving_dtype(name, value)
