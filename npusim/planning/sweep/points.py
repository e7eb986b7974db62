"""The points of a sweep: each product with each combination of the varied values."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from npusim.base.errors import BadKeyError, InputError, NpusimError
from npusim.base.yamlfile import plain_scalar
from npusim.planning.question import Question
from npusim.planning.sweep.subjects import ModelJob, Outcome, Subject, option_of, outcome_of
from npusim.product import Product, load_product

_MOST_POINTS = 100_000


@dataclass(frozen=True)
class Point:
    base: Product
    changes: dict[str, Any]
    # A hash of everything that the outcome depends on.
    id: str


def points_of(
    job: Subject, products: Sequence[Product], vary: Mapping[str, Iterable[Any]]
) -> list[Point]:
    """Products change slowest, and the last key fastest."""
    axes = {key: _values(key, values) for key, values in vary.items()}
    count = len(products) * math.prod(map(len, axes.values()))
    if not 0 < count <= _MOST_POINTS:
        raise InputError(f"a sweep has from 1 to {_MOST_POINTS:,} points, not {count:,}")
    for key, values in axes.items():
        # A wrong key spoils every point. A wrong value spoils only its own.
        if isinstance(fault := _fault(job, products[0], {key: values[0]}), BadKeyError):
            raise fault
    points, release = [], version("npusim")
    for product in products:
        common = _digest(release, job.digest, product.written)
        for combination in itertools.product(*axes.values()):
            changes = dict(zip(axes, combination, strict=True))
            points.append(Point(product, changes, _digest(common, changes)))
    if all(_fault(job, point.base, point.changes) for point in points):
        raise InputError(str(_fault(job, points[0].base, points[0].changes)))
    return points


def evaluate(job: Subject, point: Point) -> Outcome:
    """Never raises: an exception becomes the outcome's `error`."""
    try:
        return outcome_of(job, _changed(job, point.base, point.changes), point.changes)
    except Exception as error:
        return failure(error)


def failure(error: BaseException) -> Outcome:
    text = str(error) if isinstance(error, NpusimError) else f"{type(error).__name__}: {error}"
    return {"error": " ".join(text.split())}


def _values(key: str, values: Iterable[Any]) -> list[Any]:
    """A single string is a comma-separated list, as on the command line."""
    if not isinstance(values, Iterable):
        values = [values]
    given = values.split(",") if isinstance(values, str) else values
    texts = [" ".join(str(value).split()).strip("'\"") for value in given]
    if not key or not texts or not all(texts):
        raise InputError(f"--vary {key}: write dotted.key=V1,V2, as in l2.size=96MiB,192MiB")
    return [plain_scalar(text) for text in dict.fromkeys(texts)]


def _changed(job: Subject, product: Product, changes: dict[str, Any]) -> Product:
    if isinstance(job, ModelJob):
        changes = {key: value for key, value in changes.items() if not option_of(key)}
    try:
        return load_product(product, changes)
    except InputError as error:
        kind = BadKeyError if isinstance(error, BadKeyError) else InputError
        # The loader names the option's key and then the field, which is mostly the same.
        message = re.sub(r"--set (\S+: )\1", r"--set \1", str(error), count=1)
        raise kind(message.replace("--set ", "--vary ", 1)) from None


def _fault(job: Subject, product: Product, changes: dict[str, Any]) -> InputError | None:
    try:
        _changed(job, product, changes)
        if isinstance(job, ModelJob):
            Question(**job.asked(changes)).check_for_model()
    except InputError as error:
        return error
    return None


def _digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    # The letter keeps a spreadsheet from reading it as a number.
    return f"p{hashlib.sha256(text.encode()).hexdigest()[:16]}"
