"""What the planner is asked, checked before any work starts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from npusim.base.dtypes import DType
from npusim.base.errors import InputError, suggest
from npusim.base.files import PathLike
from npusim.planning.models.precision import Format, format_of
from npusim.planning.serving.batching import Request
from npusim.planning.serving.load import Targets
from npusim.planning.serving.parallelism import HOST_MODES, Serving
from npusim.planning.serving.request_file import MOST_TOKENS

WEIGHT_FORMATS = "bfloat16, float16, int8 (W8A8), float8, w8a16, w4a16, w4a8 or mxfp4"
_MOST_COUNT = 1_000_000
_WHOLE = {
    **dict.fromkeys(("prompt", "output"), (1, MOST_TOKENS)),
    **dict.fromkeys(("max_cards", "cards", "tp", "pp", "ep", "batch"), (1, _MOST_COUNT)),
    "concurrency": (1, 100_000),
    "chunk": (16, MOST_TOKENS),
    "draft_tokens": (0, 64),
    "seed": (0, 2**63),
}
_REAL = {
    "rate": (1e-6, 1e9, "requests a second"),
    "ttft": (1e-6, math.inf, "milliseconds"),
    "tpot": (1e-6, math.inf, "milliseconds"),
    "overhead": (0, 1e6, "milliseconds"),
    "percentile": (1, 100, "a percentile"),
    "reserve": (0, 0.99, "a share of HBM"),
    "prefix_hit": (0, 1, "a share of each prompt"),
    "acceptance": (0, 1, "a share of the draft tokens"),
    "expert_skew": (0, 10, "the relative deviation of the experts' popularity"),
    "utilisation": (0.001, 1, "a share of the time"),
    "price": (0, 1e15, "the price of a card-hour"),
}
_LAYOUT = ("cards", "tp", "pp", "ep", "batch")
_SERVING = tuple(field.name for field in fields(Serving))
_MODEL = ("prompt", "output", "ttft", "tpot", "weights", "expert_weights", "kv_cache", "price")
_LOADS = ("rate", "concurrency", "requests")
_UNDER_LOAD = (*_LOADS, "percentile", "seed", "disaggregate")


@dataclass(frozen=True)
class Question:
    """The options of `npusim plan`, under the same names and in the same units."""

    prompt: int | None = None
    output: int | None = None
    rate: float | None = None
    concurrency: int | None = None
    requests: PathLike | Sequence[Request] | None = None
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
    expert_weights: str | None = None
    kv_cache: str | None = None
    reserve: float | None = None
    overhead: float | None = None
    host: str | None = None
    chunk: int | None = None
    prefix_hit: float | None = None
    draft_tokens: int | None = None
    acceptance: float | None = None
    expert_skew: float | None = None
    disaggregate: bool | None = None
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
    def has_load(self) -> bool:
        return any(name in _LOADS for name in self._given())

    @property
    def serving(self) -> Serving:
        return Serving(**{name: getattr(self, name) for name in self._given() if name in _SERVING})

    @property
    def dtypes(self) -> tuple[Format | None, Format | None, DType | None]:
        """Of the weights, the experts' weights and the KV cache, where they are asked for."""
        weights, experts, kv = map(format_of, (self.weights, self.expert_weights, self.kv_cache))
        return weights, experts, kv.dtype if kv else None

    @property
    def targets(self) -> Targets:
        given = {"ttft_ms": self.ttft, "tpot_ms": self.tpot, "percentile": self.percentile}
        return Targets(**{name: value for name, value in given.items() if value is not None})

    def check_for_job(self) -> None:
        self._allow(("rate", "utilisation", "price"), "a workload, a trace or a profile")
        self._require(("rate",), "the times a second that the job runs")

    def check_for_model(self) -> None:
        usual, given = _MODEL + _SERVING, self._given()
        self._allow((*usual, *_UNDER_LOAD, *_LAYOUT, "max_cards"), "a model")
        if self.is_fixed:
            case = "a fixed layout (--cards, --tp, --pp, --ep, --batch)"
            self._allow(usual + _UNDER_LOAD + _LAYOUT, case)
        if self.is_fixed and not self.has_load:
            advice = "a fixed layout takes one batch, or --rate, --concurrency or --requests"
            self._require(("batch", "prompt", "output"), advice)
            self._allow(usual + _LAYOUT, "one batch; give --rate, --concurrency or --requests")
        elif self.requests is None:
            advice = "or else --requests FILE.csv, --concurrency, or --cards, --tp and --batch"
            self._require(("prompt", "output", *(() if self.concurrency else ("rate",))), advice)
        else:
            unused = ("prompt", "output", "seed")
            self._allow(tuple(name for name in given if name not in unused), "--requests")
        if self.concurrency:
            self._allow(tuple(name for name in given if name != "rate"), "--concurrency")
        if self.draft_tokens:
            self._require(("acceptance",), "the share of the draft tokens that are accepted")
        elif self.acceptance is not None:
            self._require(("draft_tokens",), "the tokens that are drafted in each step")

    def _given(self) -> list[str]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return [name for name, value in values if value is not None and value is not False]

    def _allow(self, names: tuple[str, ...], case: str) -> None:
        if extra := [_flag(name) for name in self._given() if name not in names]:
            raise InputError(f"leave out {', '.join(extra)}: of no use with {case}")

    def _require(self, names: tuple[str, ...], why: str) -> None:
        if missing := [_flag(name) for name in names if name not in self._given()]:
            raise InputError(f"give {', '.join(missing)} ({why})")


def checked_options(options: Mapping[str, Any]) -> Mapping[str, Any]:
    known = [field.name for field in fields(Question)]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"plan has no option '{unknown[0]}'. {suggest(unknown[0], known)}")
    return options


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
    elif name.endswith("weights") and not format_of(value):
        raise InputError(f"{_flag(name)} must be {WEIGHT_FORMATS}, not '{value}'")
    elif name == "kv_cache" and not (
        (found := format_of(value)) and found.name == str(found.dtype)
    ):
        raise InputError(f"--kv-cache must be bfloat16, float16, int8 or float8, not '{value}'")
    elif name == "host" and value not in HOST_MODES:
        raise InputError(f"--host must be graph, eager or none, not '{value}'")
    elif name == "disaggregate" and value is not True:
        raise InputError(f"disaggregate must be true or false, not {value!r}")
