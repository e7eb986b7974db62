"""What a sweep works out at each point: the time of a job, or the plan for a model."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from npusim.base.errors import InputError, NpusimError
from npusim.base.files import PathLike
from npusim.planning import jobs
from npusim.planning.models.configs import load_model
from npusim.planning.models.language_model import Model
from npusim.planning.planner import plan
from npusim.planning.question import Question, checked_options
from npusim.planning.serving.request_file import read_requests
from npusim.product import Product

# By column. A point that failed has only "error".
Outcome = dict[str, Any]
Columns = dict[str, type]

_JOB_COLUMNS: Columns = {
    **{"total_us": float, "carried_us": float, "bound": str},
    **dict.fromkeys(("modelled_share", "generic_share", "carried_share"), float),
}
_PLAN_COLUMNS: Columns = {
    **dict.fromkeys(("chips", "cards", "tp", "pp", "ep", "dp"), int),
    **{
        f"{name}{word}_ms": float
        for name in ("ttft", "tpot")
        for word in ("", "_mean", "_low", "_high")
    },
    **dict.fromkeys(("tokens_per_s", "cost_per_hour", "cost_per_million_tokens"), float),
    **dict.fromkeys(("weights", "kv_cache", "limited_by"), str),
}
# The first of each kind's results, which tells where the varied keys end.
FIRST_COLUMNS = ("total_us", "chips")
_OPTIONS = {field.name for field in fields(Question)} - {"requests"}


def option_of(key: str) -> str | None:
    """The option of a plan that a varied key names, if it is no field of a product."""
    name = key.removeprefix("--").replace("-", "_")
    return name if name in _OPTIONS else None


@dataclass(frozen=True)
class ModelJob:
    """Self-contained, as a `Job` is: it holds the requests, and not the name of their file."""

    model: Model
    options: dict[str, Any]
    digest: str

    def asked(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        return self.options | {name: v for key, v in changes.items() if (name := option_of(key))}

    def outcome(self, product: Product, changes: Mapping[str, Any]) -> Outcome:
        answer = plan(self.model, product, **self.asked(changes))
        if not answer.plans:
            raise NpusimError(answer.shortfalls[0]["message"])
        return {name: answer.plans[0].get(name) for name in _PLAN_COLUMNS}


Subject = jobs.Job | ModelJob


def load_subject(spec: PathLike, options: Mapping[str, Any]) -> Subject:
    options = {name: value for name, value in checked_options(options).items() if value is not None}
    if jobs.is_job(spec):
        if options:
            flag = f"--{next(iter(options)).replace('_', '-')}"
            raise InputError(f"leave out {flag}: of no use with a workload, a trace or a profile")
        return jobs.load_job(spec)
    model = load_model(spec)
    if "requests" in options:
        options["requests"] = tuple(read_requests(options["requests"]))
    content = repr((replace(model, name=""), sorted(options.items())))
    return ModelJob(model, options, hashlib.sha256(content.encode()).hexdigest())


def columns_of(subject: Subject, varied: Mapping[str, Any]) -> Columns:
    """A result that is also varied stands once, as the key."""
    found = _PLAN_COLUMNS if isinstance(subject, ModelJob) else _JOB_COLUMNS
    return {name: kind for name, kind in found.items() if name not in varied} | {"error": str}


def outcome_of(subject: Subject, product: Product, changes: Mapping[str, Any]) -> Outcome:
    if isinstance(subject, ModelJob):
        return subject.outcome(product, changes)
    timing = subject.time_on(product)
    shares = {f"{basis}_share": share for basis, share in timing.basis_share.items()}
    return {
        "total_us": timing.total_us,
        "carried_us": timing.carried_us,
        "bound": timing.bound,
    } | shares
