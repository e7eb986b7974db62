"""What `validate` and `calibrate` share: their files, their progress and their tables."""

import os
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.progress import Progress

from npusim.base.errors import InputError
from npusim.calibration.measurements import Measured, read_suites
from npusim.cli.output import console, plain, table
from npusim.product import Product, load_product

_PIPES = ("V", "S", "MTE2", "MTE3")
_MOST_COLUMNS = 160
_HEADINGS = {
    "npusim": "npusim",
    "cross_validated": "held out",
    "op_left_out": "op left out",
    "roofline": "roofline",
    "line": "line",
}


def add_files(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE.csv",
        help="a profile or a benchmark table; write FILE.csv=P for one measured on another product",
    )


def split_file(text: str) -> tuple[str, str | None]:
    """The path and the product of `FILE.csv=P`. A file's own name may hold an equals sign."""
    path, equals, name = text.rpartition("=")
    return (path, name) if equals and not os.path.exists(text) else (text, None)


def read_measured(
    files: Sequence[str], product: Product | None, overrides: Sequence[str]
) -> list[Measured]:
    """Each file's suite for its `=P`, or for `product`; without either, all that name a chip."""
    measured = []
    for file in files:
        path, name = split_file(file)
        chosen = product if name is None else load_product(name, overrides)
        suites = read_suites(path)
        if chosen is None:
            if not all(suite.chip for suite in suites):
                raise InputError(f"{file}: it does not name its chip; give --product, or {file}=P")
            measured += [Measured(suite, load_product(suite.chip, overrides)) for suite in suites]
            continue
        own = [suite for suite in suites if suite.chip in ("", chosen.chip)]
        if not own:
            chips = ", ".join(suite.chip for suite in suites) or "no chip that is modelled"
            raise InputError(
                f"{file}: no row was measured on {chosen.chip or chosen.name}; it has {chips}"
            )
        measured += [Measured(suite, chosen) for suite in own]
    if not any(each.suite.cases for each in measured):
        raise InputError(f"{', '.join(files)}: no measured row of a chip that is modelled")
    return measured


@contextmanager
def fitting_progress() -> Iterator[Callable[[int, int], None]]:
    out = console(stderr=True)
    # Refreshed by hand, as worker processes should not be forked beside a thread.
    with Progress(
        console=out, transient=True, auto_refresh=False, disable=not out.is_terminal
    ) as bar:
        task = bar.add_task("simulating", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)


def print_errors(summary: dict[str, Any]) -> None:
    out = console()

    def show(title: str, entries: list[dict[str, Any]], figures: str, *keys: str) -> None:
        models = [
            m for m in _HEADINGS if any(set(figures.split()) & {*e.get(m, ())} for e in entries)
        ]
        rows = table(*keys, *(f">{_HEADINGS[model]}" for model in models))
        for entry in entries:
            facts = (entry[key.lstrip(">")] for key in keys)
            cells = [f"{fact:.0f}" if isinstance(fact, float) else plain(fact) for fact in facts]
            for model in models:
                errors = [
                    error for key, error in entry.get(model, {}).items() if key in figures.split()
                ]
                cells.append(", ".join(f"{error:.1f}" for error in errors))
            rows.add_row(*cells)
        if entries:
            out.print(title, style="bold")
            # Squeezed into a narrow terminal, so many figures would leave no room for the names.
            rows.width = out.measure(rows, options=out.options.update_width(_MOST_COLUMNS)).maximum
            out.print(rows, crop=False)
            out.print()

    quantiles = "absolute error in percent: median, 90th percentile"
    show(f"By op; {quantiles}", summary["ops"], "median p90", "product", "op", "basis", ">rows")
    show(f"By group; {quantiles}", summary["groups"], "median p90", "product", "group", ">rows")
    tables, names = summary["tables"], ("product", "file")
    show(f"By table; {quantiles}", tables, "median p90", *names, ">rows")
    title = "By table; percent of rows off by over 2x, and within the 80% interval; high over low"
    show(title, tables, "beyond_2x coverage high_over_low median_over_ops", *names)
    pipes = [dict.fromkeys(_PIPES, "") | entry for entry in summary["pipes"]]
    title = "Pipes of vector kernels; summed absolute error, and busiest pipe right, in percent"
    show(title, pipes, "", *names, *(f">{key}" for key in (*_PIPES, "busiest_right")))
    profiles = [entry | {"modelled %": entry["modelled_percent"]} for entry in summary["profiles"]]
    show(
        "By profile; error in percent: of the total, summed absolute",
        profiles,
        "total summed_absolute",
        "product",
        "file",
        ">modelled %",
    )
    out.print("npusim: with the product's constants, which may have been fitted to these rows.")
    if any("cross_validated" in entry for entry in summary["ops"]):
        out.print("held out: with constants fitted again, without the row's own case.")
        out.print("op left out: without any row of its op; alone, the median over the ops.")
        if any(entry["op"].startswith("Hccl") for entry in summary["ops"]):
            out.print("For a collective, that is without any row of its group's size.")
    if any("line" in entry for entry in summary["ops"]):
        out.print("line: t0 + bytes / bandwidth, fitted to the op's other cases.")
