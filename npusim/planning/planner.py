"""Answering a question for each of several products."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.base.tensor import ceil_div
from npusim.planning import assumptions, jobs
from npusim.planning.answer import Answer, Entry
from npusim.planning.models.configs import load_model
from npusim.planning.models.language_model import Model
from npusim.planning.models.precision import choose_precision
from npusim.planning.question import Question, checked_options
from npusim.planning.serving.fixed import evaluate
from npusim.planning.serving.load import Load
from npusim.planning.serving.parallelism import Deployment, Layout
from npusim.planning.serving.plans import ServingPlan, Shortfall
from npusim.planning.serving.pools import evaluate_pools, search_pools
from npusim.planning.serving.request_file import read_requests
from npusim.planning.serving.search import MOST_CARDS, search
from npusim.product import Product, load_product
from npusim.product.names import DEFAULT_PRODUCT

DEFAULT_UTILISATION = 0.7
_MOST_CHUNKS = 2048

# Gets the number of products done, and what is being tried.
Progress = Callable[[int, str], None]
# Gets a product's plan as soon as it is found.
OnPlan = Callable[[Entry], None]


def plan(
    model: PathLike | Model,
    product: PathLike | Product | Sequence[PathLike | Product] = DEFAULT_PRODUCT,
    *,
    overrides: Sequence[str] = (),
    progress: Progress = lambda done, label: None,
    on_plan: OnPlan = lambda entry: None,
    **options: Any,
) -> Answer:
    """Plans for a model or a job on each product, the best first.

    `options` are those of `npusim plan`, in the same units. A search takes `prompt`, `output`,
    `rate` or `concurrency`, `ttft` and `tpot`. `cards`, `tp`, `pp` and `ep` fix the layout, which
    then takes such a load, or one `batch`.
    """
    question = Question(**checked_options(options))
    specs = [product] if isinstance(product, str) or not isinstance(product, Sequence) else product
    products: list[Product] = []
    for spec in specs:
        if (loaded := load_product(spec, overrides)) not in products:
            products.append(loaded)
    if not products:
        raise InputError("give at least one product")
    prices = _prices(question.price, products, overrides)
    if not isinstance(model, Model) and jobs.is_job(model):
        answer = _for_job(model, products, question, progress)
    else:
        model = model if isinstance(model, Model) else load_model(model)
        answer = _for_model(model, products, question, progress, on_plan)
    for entry in answer.plans:
        _add_cost(entry, prices.get(entry["product"], prices.get("")))
    answer.plans.sort(key=_rank)
    return answer


def _prices(
    price: float | Mapping[str, float] | None, products: list[Product], overrides: Sequence[str]
) -> dict[str, float]:
    if not isinstance(price, Mapping):
        return {} if price is None else {"": price}
    prices, names = {}, ["", *(product.name for product in products)]
    for spec, value in price.items():
        name = spec if spec in names else load_product(spec, overrides).name
        if name not in names:
            raise InputError(f"--price names {spec}, which is not one of the products asked for")
        prices[name] = value
    return prices


def _add_cost(entry: dict[str, Any], price: float | None) -> None:
    if price is not None:
        entry["cost_per_hour"] = cost = price * entry["cards"]
        if "tokens_per_s" in entry:
            entry["cost_per_million_tokens"] = cost / 3600 / entry["tokens_per_s"] * 1e6


def _rank(entry: dict[str, Any]) -> tuple[float, ...]:
    cost = entry.get("cost_per_million_tokens", entry.get("cost_per_hour", float("inf")))
    speed = entry.get("capacity_per_s", entry.get("tokens_per_s", 0))
    return cost, entry["cards"], -speed, entry.get("duration_us", 0)


def _for_job(
    path: PathLike, products: list[Product], question: Question, progress: Progress
) -> Answer:
    question.check_for_job()
    assert question.rate is not None
    job, utilisation = jobs.load_job(path), question.utilisation or DEFAULT_UTILISATION
    title = f"{path}: {question.rate:g} runs a second, at {utilisation:.0%} utilisation"
    notes = [
        "Each chip runs whole copies of the job, one at a time.",
        "Left out: host and framework overhead, and queueing.",
    ]
    answer, errors = Answer("job", title, notes + assumptions.of_products(products)), []
    for done, product in enumerate(products):
        progress(done, product.name)
        try:
            answer.plans.append(jobs.job_plan(job, product, question.rate, utilisation))
        except InputError as error:
            errors.append(error)
            answer.shortfalls.append(Shortfall(product.name, "refused", str(error)).entry())
    if not answer.plans:
        raise errors[0]
    return answer


def outline(model: Model, products: list[Product], question: Question, load: Load) -> Answer:
    """The title and the notes, with no plan yet."""
    notes = assumptions.of_question(model, question, load)
    for product in products:
        if isinstance(found := _deployed(model, product, question), Shortfall):
            continue
        notes += [*found[1], *assumptions.of_deployment(found[0])]
    return Answer(
        "fixed" if question.is_fixed else "search",
        assumptions.title(model, question, load),
        [*dict.fromkeys(notes), *assumptions.of_products(products)],
        question.targets,
        question.has_load,
    )


def load_of(question: Question) -> Load:
    question.check_for_model()
    requests, users = question.requests, question.concurrency or 0
    if requests is None:
        sizes = question.prompt or 1, question.output or 1
        return Load(question.rate or 0.0, *sizes, seed=question.seed or 0, users=users)
    if isinstance(requests, str | os.PathLike):
        requests = read_requests(requests)
    return Load.of(requests, question.rate, users)


def _for_model(
    model: Model, products: list[Product], question: Question, progress: Progress, on_plan: OnPlan
) -> Answer:
    load = load_of(question)
    if question.disaggregate and load.mean_output == 1:
        raise InputError("leave out --disaggregate: with one output token, nothing is decoded")
    if (least := ceil_div(load.longest[0], _MOST_CHUNKS)) > question.serving.chunk:
        cause = f"a prompt may have at most {_MOST_CHUNKS:,} chunks"
        raise InputError(f"{cause}; give a --chunk of at least {least:,}")
    answer = outline(model, products, question, load)
    for done, product in enumerate(products):
        progress(done, product.name)
        found = _on_product(model, product, question, load, partial(progress, done))
        if isinstance(found, Shortfall):
            answer.shortfalls.append(found.entry())
        else:
            answer.add(found.entry(), found.points)
            answer.notes += found.notes
            on_plan(answer.plans[-1])
    # If no product has the dtype, or the layout fits no product's cards, the input is at fault.
    if not answer.plans and all(map(_is_impossible, answer.shortfalls)):
        raise InputError(" ".join(each["message"] for each in answer.shortfalls))
    return answer


def _is_impossible(shortfall: Entry) -> bool:
    return shortfall["limit"] == "dtype" or "cannot hold" in shortfall["message"]


def _deployed(
    model: Model, product: Product, question: Question
) -> tuple[Deployment, list[str]] | Shortfall:
    """With the notes on its dtypes."""
    try:
        precision, notes = choose_precision(model.checkpoint, product, *question.dtypes)
    except InputError as error:
        return Shortfall(product.name, "dtype", f"{error}.")
    layout = Layout(question.tp or 1, question.pp or 1, question.ep or 1)
    return Deployment(model, product, layout, precision, question.serving), notes


def _on_product(
    model: Model, product: Product, question: Question, load: Load, announce: Callable[[str], None]
) -> ServingPlan | Shortfall:
    if isinstance(found := _deployed(model, product, question), Shortfall):
        return found
    deployment, targets = found[0], question.targets
    if not question.is_fixed:
        searcher = search_pools if question.disaggregate else search
        return searcher(deployment, load, targets, question.max_cards or MOST_CARDS, announce)
    if question.disaggregate:
        return evaluate_pools(deployment, question.cards, question.batch, load, targets)
    cards = question.cards or deployment.cards(deployment.layout.chips)
    return evaluate(deployment, cards, question.batch, load, targets)
