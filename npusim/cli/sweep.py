"""`npusim sweep`: a job or a model over products, their fields and a plan's options."""

import logging
import os
import re
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from npusim.analysis.figures import save_figure
from npusim.base.errors import InputError, ProgramError
from npusim.cli import options
from npusim.cli.output import console, plain, print_message, table
from npusim.cli.plan import add_question, check_plot, is_page, question_of
from npusim.cli.progress import RunProgress
from npusim.planning.jobs import is_job
from npusim.planning.sweep.runner import sweep
from npusim.planning.sweep.sweep_page import shown_table, sweep_notes, write_sweep_page
from npusim.planning.sweep.sweep_plot import plot_sweep
from npusim.product import load_product
from npusim.product.names import DEFAULT_PRODUCT

_MOST_ROWS_SHOWN = 40


def add_arguments(parser: ArgumentParser) -> None:
    about = "a workload YAML, a stored trace, a profiler CSV, or a model as for `npusim plan`"
    parser.add_argument("workload", metavar="WORKLOAD", help=about)
    options.add_products(parser)
    about = "a field of the product or an option of the plan, and its values, as in "
    about += "l2.size=96MiB,192MiB or rate=1,2,4; may be repeated"
    parser.add_argument("--vary", action="append", default=[], metavar="KEY=V1,V2", help=about)
    about = "the rows; resumed if it exists. For a model, --output N also gives the output tokens"
    parser.add_argument(
        "-o", "--output", action="append", required=True, metavar="FILE.csv", help=about
    )
    about = "a .png, .svg or .pdf, or an .html page (default: a .png beside the CSV)"
    parser.add_argument("--plot", metavar="FILE", help=about)
    about = "local processes (default: one for each core)"
    parser.add_argument("--jobs", type=int, metavar="N", help=about)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_question(parser, left_out=("--output", "--utilisation"))


def execute(arguments: Namespace) -> int:
    output, asked = _asked(arguments)
    is_stream = os.path.exists(output) and not os.path.isfile(output)
    picture = arguments.plot or (None if is_stream else f"{os.path.splitext(output)[0]}.png")
    if picture:
        check_plot(picture)
        if Path(picture).resolve() == Path(output).resolve():
            raise InputError(f"{picture}: the rows and the plot need a file each")
    if arguments.scheduler is not None:
        # Dask logs a traceback for a lost scheduler, which the sweep reports in one line.
        logging.getLogger("distributed.client").disabled = True
    rows = _run(arguments, output, asked)
    print_message(f"Wrote {len(rows)} rows to {output}")
    if picture:
        figure = Figure(figsize=(9, 4.5), layout="constrained")
        name = Path(arguments.workload).name
        plot_sweep(rows, name, figure.add_subplot())
        is_there = os.path.exists(picture)
        if is_page(picture):
            write_sweep_page(picture, name, rows, figure, _notes(arguments, asked, rows))
        else:
            save_figure(figure, picture)
        print_message(f"{'Replaced' if is_there else 'Wrote'} {picture} with the plot")
    if not is_stream:
        _print_rows(rows)
    if errors := [error for error in rows["error"] if error]:
        print_message(f"warning: {len(errors)} of {len(rows)} points failed. First: {errors[0]}")
    return ProgramError.exit_status if len(errors) == len(rows) else 0


def _asked(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    """The CSV, and the plan's options. `--output` names the first, and is one of the second."""
    is_model = not is_job(arguments.workload)
    counts = [text for text in arguments.output if is_model and re.fullmatch(r"[0-9]{1,18}", text)]
    if not (files := [text for text in arguments.output if text not in counts]):
        raise InputError("give -o FILE.csv for the rows")
    return files[-1], question_of(arguments) | {"output": int(counts[-1]) if counts else None}


def _run(arguments: Namespace, output: str, asked: dict[str, Any]) -> pd.DataFrame:
    bar: RunProgress | None = None

    def show(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            bar = stack.enter_context(RunProgress(total))
            if done:
                print_message(f"Resuming: {done} of {total} points are in {output}")
        if done < total:
            bar.step(done, "points")

    with ExitStack() as stack:
        return sweep(
            arguments.workload,
            _varied(arguments.vary, arguments.overrides),
            arguments.products or DEFAULT_PRODUCT,
            overrides=arguments.overrides,
            output=output,
            jobs=arguments.jobs,
            scheduler=arguments.scheduler,
            on_progress=show,
            options=asked,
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


def _notes(arguments: Namespace, asked: dict[str, Any], rows: pd.DataFrame) -> list[str]:
    if "total_us" in rows:
        return []
    specs = arguments.products or [DEFAULT_PRODUCT]
    products = [load_product(spec, arguments.overrides) for spec in specs]
    return sweep_notes(arguments.workload, products, asked, rows)


def _print_rows(rows: pd.DataFrame) -> None:
    headers, cells = shown_table(rows, _MOST_ROWS_SHOWN)
    shown = table(*map(plain, headers))
    for row in cells:
        shown.add_row(*map(plain, row))
    console().print(shown)
    if len(rows) > _MOST_ROWS_SHOWN:
        print(f"The file has {len(rows) - _MOST_ROWS_SHOWN} more rows.")
