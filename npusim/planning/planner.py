"""Answering a question for each of several products."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from npusim.base.dtypes import BFLOAT16, FLOAT16
from npusim.base.errors import InputError, suggest
from npusim.base.files import PathLike
from npusim.planning import jobs
from npusim.planning.answer import Answer
from npusim.planning.models.configs import load_model
from npusim.planning.models.language_model import Model, Precision
from npusim.planning.question import Question, serving_dtype
from npusim.planning.serving.fixed import evaluate
from npusim.planning.serving.load import Load
from npusim.planning.serving.parallelism import DEFAULT_RESERVE, Deployment, Layout
from npusim.planning.serving.plans import ServingPlan, Shortfall, counted, late
from npusim.planning.serving.request_file import read_requests
from npusim.planning.serving.search import MOST_CARDS, search
from npusim.product import Product, load_product
from npusim.product.names import DEFAULT_PRODUCT

DEFAULT_UTILISATION = 0.7

# Gets the number of products done, and what is being tried.
Progress = Callable[[int, str], None]


def plan(
    model: PathLike | Model,
    product: PathLike | Product | Sequence[PathLike | Product] = DEFAULT_PRODUCT,
    *,
    overrides: Sequence[str] = (),
    progress: Progress = lambda done, label: None,
    **options: Any,
) -> Answer:
    """Plans for a model or a job on each product, the best first.

    `options` are those of `npusim plan`, in the same units. A search takes `prompt`, `output`,
    `rate`, `ttft` and `tpot`; a fixed layout takes `cards`, `tp` and `batch` in place of `rate`.
    """
    known = [field.name for field in fields(Question)]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"plan has no option '{unknown[0]}'. {suggest(unknown[0], known)}")
    question = Question(**options)
    specs = [product] if isinstance(product, str) or not isinstance(product, Sequence) else product
    products: list[Product] = []
    for spec in specs:
        if (loaded := load_product(spec, overrides)) not in products:
            products.append(loaded)
    if not products:
        raise InputError("give at least one product")
    prices = _prices(question.price, products, overrides)
    if isinstance(model, Model):
        answer = _for_model(model, products, question, progress)
    elif jobs.is_job(model):
        answer = _for_job(model, products, question, progress)
    else:
        answer = _for_model(load_model(model), products, question, progress)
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
    answer, errors = Answer("job", title, notes + _about(products)), []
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


def _for_model(
    model: Model, products: list[Product], question: Question, progress: Progress
) -> Answer:
    question.check_for_model()
    layout = Layout(question.tp or 1, question.pp or 1, question.ep or 1)
    if misfit := layout.misfit(model):
        raise InputError(f"{model.name}: {misfit}")
    if question.requests is None:
        sizes = question.prompt or 1, question.output or 1
        load = Load(question.rate or 0.0, *sizes, seed=question.seed or 0)
    else:
        load = Load.of(read_requests(question.requests), question.rate)
    title, notes = _title(model, question, load), _notes(model, question, load) + _about(products)
    answer = Answer("fixed" if question.is_fixed else "search", title, notes, question.targets)
    for done, product in enumerate(products):
        progress(done, product.name)
        found = _on_product(model, product, layout, question, load, partial(progress, done))
        if isinstance(found, Shortfall):
            answer.shortfalls.append(found.entry())
        else:
            answer.add(found.entry() | {"evidence": product.evidence}, found.points)
    # If no product has the dtype, or the layout fits no product's cards, the input is at fault.
    impossible = ("dtype", "cards") if question.is_fixed else ("dtype",)
    if not answer.plans and all(each["limit"] in impossible for each in answer.shortfalls):
        raise InputError(" ".join(each["message"] for each in answer.shortfalls))
    return answer


def _on_product(
    model: Model,
    product: Product,
    layout: Layout,
    question: Question,
    load: Load,
    announce: Callable[[str], None],
) -> ServingPlan | Shortfall:
    try:
        deployment = _deployment(model, product, layout, question)
    except InputError as error:
        return Shortfall(product.name, "dtype", f"{error}.")
    if question.batch is None:
        most_cards = question.max_cards or MOST_CARDS
        return search(deployment, load, question.targets, most_cards, announce)
    cards = question.cards or deployment.cards(layout.chips)
    found = evaluate(deployment, cards, question.batch, load.prompt, load.output)
    if isinstance(found, ServingPlan) and (missed := question.targets.missed(found.latency)):
        return late(deployment, missed, f"with {layout} on {counted(cards, 'card')}.")
    return found


def _deployment(model: Model, product: Product, layout: Layout, question: Question) -> Deployment:
    reserve = DEFAULT_RESERVE if question.reserve is None else question.reserve
    overhead_us = (question.overhead or 0.0) * 1e3
    kv = serving_dtype("kv_cache", question.kv_cache) if question.kv_cache else None
    if question.weights:
        weights = serving_dtype("weights", question.weights)
    else:
        weights = BFLOAT16 if kv != FLOAT16 and product.multiplies(BFLOAT16) else FLOAT16
    precision = Precision(weights, kv or Precision(weights).activations)
    return Deployment(model, product, layout, precision, reserve, overhead_us)


def _title(model: Model, question: Question, load: Load) -> str:
    sizes = f"{load.prompt:,} prompt and {load.output:,} output tokens"
    if question.is_fixed:
        return f"{model.name}: a batch of {question.batch:,}, each of {sizes}"
    rate = f"{load.rate_per_s:.4g} requests a second"
    if load.requests:
        return f"{model.name}: {len(load.requests):,} requests; on average {rate}, of {sizes}"
    return f"{model.name}: {rate} (Poisson, seed {load.seed}), each of {sizes}"


def _notes(model: Model, question: Question, load: Load) -> list[str]:
    times = (
        "TTFT is the prefill of the whole batch, and TPOT the mean decode step."
        if question.is_fixed
        else f"Targets apply to P{question.targets.percentile:g} in a simulation of continuous "
        "batching. TTFT, the time to first token, includes queueing."
    )
    host = (
        f"Each step includes {question.overhead:g} ms of host overhead. Left out:"
        if question.overhead
        else "Left out: host and framework overhead (give it with --overhead),"
    )
    notes = [
        times,
        "TPOT, the time per output token, leaves out the first token. Tokens/s counts output "
        "tokens, over all the cards.",
        f"{host} prefix caching, chunked prefill, speculative decoding, and any overlap of "
        "collectives with compute.",
    ]
    if 0 < model.positions < load.longest[1]:
        notes.append(f"The requests are longer than the model's {model.positions:,} positions.")
    return notes


def _about(products: list[Product]) -> list[str]:
    held = "; ".join(
        f"a card of {each.name} holds {counted(each.interconnect.chips_per_card, 'chip')}"
        for each in products
    )
    return [
        f"Prices are per card, while layouts and memory count chips: {held}.",
        *(f"Evidence for {each.name}: {each.evidence}" for each in products),
    ]
