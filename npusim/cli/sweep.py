"""`npusim sweep`: one job over products and over values of their fields."""

import logging
import os
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from npusim.analysis.figures import picture_format, save_figure
from npusim.base.errors import InputError, ProgramError
from npusim.cli import options
from npusim.cli.output import console, plain, print_message, table
from npusim.cli.paths import check_output
from npusim.cli.progress import RunProgress
from npusim.planning.sweep.runner import sweep
from npusim.planning.sweep.sweep_plot import plot_sweep
from npusim.product.names import DEFAULT_PRODUCT

_MOST_ROWS_SHOWN = 40


def add_arguments(parser: ArgumentParser) -> None:
    about = "a workload YAML, a stored trace or a profiler CSV"
    parser.add_argument("workload", metavar="WORKLOAD", help=about)
    options.add_products(parser)
    about = "a field of the product and its values, as in l2.size=96MiB,192MiB; may be repeated"
    parser.add_argument("--vary", action="append", default=[], metavar="KEY=V1,V2", help=about)
    about = "the rows; resumed if it exists"
    parser.add_argument("-o", "--output", required=True, metavar="FILE.csv", help=about)
    about = "a .png, .svg or .pdf (default: a .png beside the CSV)"
    parser.add_argument("--plot", metavar="FILE", help=about)
    about = "local processes (default: one for each core)"
    parser.add_argument("--jobs", type=int, metavar="N", help=about)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def execute(arguments: Namespace) -> int:
    output = arguments.output
    is_stream = os.path.exists(output) and not os.path.isfile(output)
    picture = arguments.plot or (None if is_stream else f"{os.path.splitext(output)[0]}.png")
    if picture:
        picture_format(picture)
        check_output("--plot", picture)
        if Path(picture).resolve() == Path(output).resolve():
            raise InputError(f"{picture}: the rows and the plot need a file each")
    if arguments.scheduler is not None:
        # Dask logs a traceback for a lost scheduler, which the sweep reports in one line.
        logging.getLogger("distributed.client").disabled = True
    rows = _run(arguments)
    print_message(f"Wrote {len(rows)} rows to {output}")
    if picture:
        figure = Figure(figsize=(9, 4.5), layout="constrained")
        plot_sweep(rows, Path(arguments.workload).name, figure.add_subplot())
        is_there = os.path.exists(picture)
        save_figure(figure, picture)
        print_message(f"{'Replaced' if is_there else 'Wrote'} {picture} with the plot")
    if not is_stream:
        _print_rows(rows)
    if errors := [error for error in rows["error"] if error]:
        print_message(f"warning: {len(errors)} of {len(rows)} points failed. First: {errors[0]}")
    return ProgramError.exit_status if len(errors) == len(rows) else 0


def _run(arguments: Namespace) -> pd.DataFrame:
    bar: RunProgress | None = None

    def show(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            bar = stack.enter_context(RunProgress(total))
            if done:
                print_message(f"Resuming: {done} of {total} points are in {arguments.output}")
        if done < total:
            bar.step(done, "points")

    with ExitStack() as stack:
        return sweep(
            arguments.workload,
            _varied(arguments.vary, arguments.overrides),
            arguments.products or DEFAULT_PRODUCT,
            overrides=arguments.overrides,
            output=arguments.output,
            jobs=arguments.jobs,
            scheduler=arguments.scheduler,
            on_progress=show,
        )


def _varied(texts: list[str], overrides: list[str]) -> dict[str, str]:
    fixed = {text.partition("=")[0].strip() for text in overrides}
    varied = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        if key in varied or key in fixed:
            raise InputError(f"--vary {key}: the key is given twice; list its values in one --vary")
        varied[key] = values
    return varied


def _print_rows(rows: pd.DataFrame) -> None:
    names = list(rows.columns)
    settings = names[: names.index("total_us")]
    shown = table(*map(plain, settings), ">total us", "bound", ">modelled", ">generic", ">carried")
    for row in rows.head(_MOST_ROWS_SHOWN).to_dict("records"):
        shares = (f"{row[f'{basis}_share']:.0%}" for basis in ("modelled", "generic", "carried"))
        results = ["failed"] if row["error"] else [f"{row['total_us']:,.1f}", row["bound"], *shares]
        shown.add_row(*(plain(row[name]) for name in settings), *results)
    console().print(shown)
    if len(rows) > _MOST_ROWS_SHOWN:
        print(f"The file has {len(rows) - _MOST_ROWS_SHOWN} more rows.")
