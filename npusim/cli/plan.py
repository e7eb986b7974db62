"""`npusim plan`: which product, and how many cards, for a model or a job."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from dataclasses import fields
from typing import Any

from npusim.base.errors import InputError
from npusim.cli import options
from npusim.cli.output import console, plain, print_json, print_message, table
from npusim.cli.paths import check_output
from npusim.cli.progress import RunProgress
from npusim.planning.answer import Answer, Entry, headline
from npusim.planning.jobs import is_job
from npusim.planning.models.configs import preset_names
from npusim.planning.planner import DEFAULT_UTILISATION, plan
from npusim.planning.question import WEIGHT_FORMATS, Question
from npusim.planning.serving.parallelism import Serving
from npusim.planning.serving.search import MOST_CARDS
from npusim.product.names import DEFAULT_PRODUCT

_PLANS_IN_A_TABLE = 3
_USUAL = Serving()
_GROUPS: dict[str, list[tuple[str, type, str, str]]] = {
    "the load": [
        ("--prompt", int, "N", "prompt tokens of a request"),
        ("--output", int, "N", "output tokens of a request"),
        ("--rate", float, "R", "requests, or runs of a job, a second"),
        ("--concurrency", int, "N", "users who each send a request as soon as their last ends"),
        ("--requests", str, "FILE", "real requests, as CSV or JSON lines: arrivals and tokens"),
        ("--seed", int, "N", "of the Poisson arrivals (default: 0)"),
    ],
    "the targets": [
        ("--ttft", float, "MS", "time to first token"),
        ("--tpot", float, "MS", "time per output token, which leaves out the first"),
        ("--percentile", float, "P", "that is held to the targets (default: 99)"),
        ("--max-cards", int, "N", f"that a search may use (default: {MOST_CARDS})"),
        ("--utilisation", float, "SHARE", f"for a job (default: {DEFAULT_UTILISATION})"),
    ],
    "a fixed layout, in place of a search": [
        ("--cards", int, "N", "cards, each of two chips on A3 (default: those of one replica)"),
        ("--tp", int, "N", "tensor-parallel chips (default: 1)"),
        ("--pp", int, "N", "pipeline stages (default: 1)"),
        ("--ep", int, "N", "expert-parallel chips (default: 1)"),
        ("--batch", int, "N", "requests at once, over all the cards; under a load, the most"),
    ],
    "the deployment": [
        ("--weights", str, "DTYPE", f"{WEIGHT_FORMATS}; by default, as the config says"),
        ("--expert-weights", str, "DTYPE", "the same choices, for the routed experts alone"),
        ("--kv-cache", str, "DTYPE", "16 bits, int8 or float8; by default, as the config says"),
        ("--reserve", float, "SHARE", f"of HBM that is kept free (default: {_USUAL.reserve})"),
        ("--overhead", float, "MS", "time for each step, beyond the host's (default: 0)"),
    ],
    "the serving engine": [
        ("--host", str, "MODE", f"graph, eager or none (default: {_USUAL.host})"),
        ("--chunk", int, "N", f"the most tokens in one step (default: {_USUAL.chunk})"),
        ("--prefix-hit", float, "SHARE", "of each prompt that is in the prefix cache"),
        ("--draft-tokens", int, "N", "that speculative decoding proposes in each step"),
        ("--acceptance", float, "SHARE", "of the draft tokens that are accepted"),
        ("--expert-skew", float, "S", f"0 for an even load (default: {_USUAL.expert_skew})"),
        ("--disaggregate", bool, "", "prefill and decode on separate cards"),
    ],
}


def add_arguments(parser: ArgumentParser) -> None:
    about = "a Hugging Face config.json or its folder; a job (a workload, a stored trace or a "
    about += f"profiler CSV); or a preset: {', '.join(preset_names())}"
    parser.add_argument("model", metavar="MODEL", help=about)
    options.add_products(parser)
    about = "throughput against latency, as a .png, .svg or .pdf; or the whole answer as .html"
    parser.add_argument("--plot", metavar="FILE", help=about)
    options.add_json(parser)
    add_question(parser)


def add_question(parser: ArgumentParser, left_out: Collection[str] = ()) -> None:
    about = "of a card-hour, on every product or on the one named"
    parser.add_argument("--price", action="extend", nargs="+", metavar="[P=]PRICE", help=about)
    for title, flags in _GROUPS.items():
        group = parser.add_argument_group(title)
        for flag, kind, metavar, summary in (each for each in flags if each[0] not in left_out):
            if kind is bool:
                group.add_argument(flag, action="store_true", default=None, help=summary)
            else:
                group.add_argument(flag, type=kind, metavar=metavar, help=summary)


def question_of(arguments: Namespace) -> dict[str, Any]:
    asked = {field.name: getattr(arguments, field.name, None) for field in fields(Question)}
    return asked | {"price": dict(map(_price, arguments.price or ())) or None}


def execute(arguments: Namespace) -> int:
    def show(entry: Entry) -> None:
        if len(products) > 1 and not arguments.json:
            print_message(headline(entry))

    asked: dict[str, Any] = question_of(arguments) | {
        "overrides": arguments.overrides,
        "on_plan": show,
    }
    products = arguments.products or [DEFAULT_PRODUCT]
    if arguments.plot is not None:
        _check_plot(arguments.plot, arguments.model)
    with RunProgress(len(products)) as bar:
        answer = plan(arguments.model, products, progress=bar.step, **asked)
    if arguments.plot is not None and is_page(arguments.plot):
        answer.write_page(arguments.plot)
    elif arguments.plot is not None and answer.plans:
        from npusim.analysis.figures import save_figure

        save_figure(answer.plot(), arguments.plot)
    elif arguments.plot is not None:
        print_message(f"{arguments.plot} is not written, as there is no plan")
    if arguments.json:
        print_json(answer.document())
    else:
        _print(answer)
    return 0 if answer.plans else 1


def _price(text: str) -> tuple[str, float]:
    product, _, number = text.rpartition("=")
    try:
        return product, float(number)
    except ValueError:
        raise InputError(f"--price '{text}': write a number, as in 2.5 or a3=6") from None


def is_page(path: str) -> bool:
    return path.lower().endswith((".html", ".htm"))


def check_plot(path: str) -> None:
    from npusim.analysis.figures import picture_format

    try:
        if not is_page(path):
            picture_format(path)
    except InputError as error:
        raise InputError(f"{error}, or .html for a page") from None
    check_output("--plot", path)


def _check_plot(path: str, model: str) -> None:
    check_plot(path)
    if is_job(model):
        raise InputError("leave out --plot: of no use with a workload, a trace or a profile")


def _print(answer: Answer) -> None:
    out = console()
    out.print(plain(answer.title), soft_wrap=True)
    headers, rows = answer.table()
    for start in range(1, len(headers), _PLANS_IN_A_TABLE):
        shown = slice(start, start + _PLANS_IN_A_TABLE)
        plans = table("", *map(plain, headers[shown]))
        for row in rows:
            plans.add_row(row[0], *map(plain, row[shown]))
        out.print()
        out.print(plans)
    for lines in (answer.reasons(), answer.notes if answer.plans else []):
        if lines:
            out.print("\n" + "\n".join(map(plain, lines)), soft_wrap=True)
