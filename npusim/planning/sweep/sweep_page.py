"""A sweep as an HTML page."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from npusim.analysis import html_page, markup
from npusim.base.files import PathLike
from npusim.planning import page
from npusim.planning.models.configs import load_model
from npusim.planning.planner import load_of, outline
from npusim.planning.question import Question
from npusim.planning.sweep.subjects import option_of
from npusim.planning.sweep.sweep_plot import varied_keys
from npusim.product import Product

_MOST_ROWS = 500


def shown_table(rows: pd.DataFrame, most_rows: int) -> tuple[list[str], list[list[str]]]:
    """Headers and cells for a reader. A header that starts with `>` is of a column of numbers."""
    settings = ["product", *varied_keys(rows)]
    records: list[Any] = rows.head(most_rows).to_dict("records")
    results = [{} if row["error"] else _results(row) for row in records]
    names = [n for n in dict.fromkeys(n for own in results for n in own) if n[1:] not in settings]
    names = names or ["result"]
    failed = {names[0]: "failed" if "total_us" in rows else "no plan"}
    cells = [
        [*(str(row[name]) for name in settings), *((own or failed).get(name, "") for name in names)]
        for row, own in zip(records, results, strict=True)
    ]
    return [*settings, *names], cells


def _results(row: dict[str, Any]) -> dict[str, str]:
    if "total_us" in row:
        bases = ("modelled", "generic", "carried")
        shares = {f">{basis}": f"{row[f'{basis}_share']:.0%}" for basis in bases}
        return {">total us": f"{row['total_us']:,.1f}", "bound": row["bound"]} | shares
    sizes = (f"{n} {row[n]:.0f}" for n in ("tp", "pp", "ep", "dp") if n == "tp" or row[n] > 1)
    found = {">cards": f"{row['cards']:,.0f}", "layout": " ".join(sizes)}
    for name in ("ttft", "tpot"):
        low, ms, high = (row[f"{name}{word}_ms"] for word in ("_low", "", "_high"))
        found[f">{name.upper()} ms"] = f"{ms:,.1f} ({low:,.0f} to {high:,.0f})"
    if pd.notna(row["cost_per_hour"]):
        found[">cost per hour"] = f"{row['cost_per_hour']:,.2f}"
        found[">per million tokens"] = f"{row['cost_per_million_tokens']:.3g}"
    return found


def sweep_notes(
    model: PathLike, products: list[Product], options: dict[str, Any], rows: pd.DataFrame
) -> list[str]:
    """What the first plan was asked and assumes. The others differ only in the varied keys."""
    if (planned := rows[rows["error"] == ""]).empty:
        return []
    first = planned.head(1).to_dict("records")[0]
    varied = {name: first[key] for key in varied_keys(rows) if (name := option_of(key))}
    question = Question(**options | varied)
    answer = outline(load_model(model), products, question, load_of(question))
    dtypes = f"Weights are {first['weights']}, and the KV cache is {first['kv_cache']}."
    return [f"The first plan is for {answer.title}. {answer.aims()} {dtypes}", *answer.notes]


def write_sweep_page(
    path: PathLike, title: str, rows: pd.DataFrame, figure: Figure, notes: list[str]
) -> None:
    parts = [html_page.picture(figure, title), markup.table(*shown_table(rows, _MOST_ROWS))]
    if len(rows) > _MOST_ROWS:
        parts.append(markup.paragraph(f"The CSV has {len(rows) - _MOST_ROWS:,} more rows."))
    if errors := list(dict.fromkeys(filter(None, rows["error"])))[:_MOST_ROWS]:
        parts += [markup.heading("Points without a result", 2), markup.bullets(errors)]
    html_page.write_page(path, title, parts + (page.grounds(notes) if notes else []))
