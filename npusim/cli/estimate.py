"""`npusim estimate`: what a profile's kernels would take on other products."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace

from npusim.base.errors import InputError
from npusim.base.limits import MAX_CONTEXT_TOKENS
from npusim.cli import options
from npusim.cli.estimate_table import print_estimates
from npusim.cli.output import print_json
from npusim.cli.progress import RunProgress
from npusim.frontends.profile import Estimate, Row, document_of, estimate_rows, read_profile
from npusim.frontends.profile.lengths import with_inferred_lengths
from npusim.product import Product, load_product
from npusim.product.names import DEFAULT_PRODUCT


def add_arguments(parser: ArgumentParser) -> None:
    about = "kernel_details.csv, op_summary_*.csv, the profiler's folder, or a benchmark table"
    parser.add_argument("file", metavar="FILE.csv", help=about)
    options.add_products(parser)
    about = "the product that was measured, which --set leaves alone; "
    about += "each measured time is then scaled by the simulated ratio"
    parser.add_argument("--from", dest="source", metavar="P", help=about)
    about = "the tokens of each sequence, for attention rows that do not record them"
    parser.add_argument("--context", type=int, metavar="N", help=about)
    options.add_json(parser)


def execute(arguments: Namespace) -> int:
    names = arguments.products or [DEFAULT_PRODUCT]
    products = [load_product(name, arguments.overrides) for name in names]
    measured = None if arguments.source is None else load_product(arguments.source)
    context = arguments.context
    if context is not None and not 0 < context <= MAX_CONTEXT_TOKENS:
        raise InputError(f"--context {context}: give 1 to {MAX_CONTEXT_TOKENS:,} tokens")
    rows = [replace(row, context=context) for row in read_profile(arguments.file)]
    rows = list(with_inferred_lengths(rows, measured)) if measured else rows
    source = (measured, _simulate(rows, measured)) if measured else None
    documents = [
        document_of(p, source[1] if source and p == measured else _simulate(rows, p), source)
        for p in products
    ]
    if arguments.json:
        print_json(documents if len(documents) > 1 else documents[0])
    else:
        print_estimates(documents)
    return 0


def _simulate(rows: list[Row], product: Product) -> list[Estimate]:
    def announced(progress: RunProgress) -> Iterator[Row]:
        for index, row in enumerate(rows):
            progress.step(index, f"{row.type} on {product.name}")
            yield row

    with RunProgress(len(rows)) as progress:
        return estimate_rows(announced(progress), product)
