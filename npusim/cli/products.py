"""`npusim products`: the shipped products, or every number of one with its mark."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import Any

from npusim.base.errors import InputError
from npusim.base.units import format_bytes
from npusim.cli import options
from npusim.cli.output import console, plain, print_json, table
from npusim.product import Product, load_product
from npusim.product.names import ALIASES, DEFAULT_PRODUCT, shipped_names


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a product's name or YAML file")
    options.add_overrides(parser)
    options.add_json(parser)


def execute(arguments: Namespace) -> int:
    if arguments.name is not None:
        product = load_product(arguments.name, arguments.overrides)
        if arguments.json:
            print_json(_headline(product) | {"fields": _fields(product)})
        else:
            _print_product(product)
        return 0
    if arguments.overrides:
        raise InputError("--set changes one product; name it, as in `npusim products a2 --set ...`")
    headlines = [_headline(load_product(name)) for name in shipped_names()]
    if arguments.json:
        print_json({"products": headlines})
    else:
        _print_list(headlines)
    return 0


def _headline(product: Product) -> dict[str, Any]:
    return {
        "name": product.name,
        "aliases": [alias for alias, name in ALIASES.items() if name == product.name],
        "line": product.line,
        "family": product.family,
        "evidence": product.evidence,
        "clock_mhz": product.clock_mhz,
        "cube_cores": product.cube.cores,
        "vector_cores": product.vector.cores,
        "unified_buffer_bytes": product.vector.unified_buffer_bytes,
        "l2_bytes": product.l2.size_bytes,
        "hbm_bytes": product.hbm.size_bytes,
        "hbm_bytes_per_s": product.hbm.bandwidth_bytes_per_s,
    }


def _fields(product: Product) -> dict[str, dict[str, Any]]:
    """Each number as it was written, with the keys of a section together."""
    sections = list(dict.fromkeys(key.split(".")[0] for key in product.marks))
    keys = sorted(product.marks, key=lambda key: sections.index(key.split(".")[0]))
    marks = ((key, product.marks[key]) for key in keys)
    return {k: {"value": product.written[k], "mark": m.kind, "source": m.source} for k, m in marks}


def _print_list(headlines: list[dict[str, Any]]) -> None:
    rows = table("name", "line", ">cube", ">vector", ">MHz", ">L2", ">HBM", ">TB/s")
    for entry in headlines:
        rows.add_row(
            entry["name"] + "".join(f" ({alias})" for alias in entry["aliases"]),
            entry["line"],
            str(entry["cube_cores"]),
            str(entry["vector_cores"]),
            f"{entry['clock_mhz']:g}",
            format_bytes(entry["l2_bytes"]),
            format_bytes(entry["hbm_bytes"]),
            f"{entry['hbm_bytes_per_s'] / 1e12:.2f}",
        )
    out = console()
    out.print(rows)
    out.print(f"\nThe default is {DEFAULT_PRODUCT}. `npusim products NAME` shows every number.")


def _print_product(product: Product) -> None:
    fields = _fields(product)
    sources: dict[str, int] = {}
    rows = table("key", "value", "mark", ">source")
    for key, field in fields.items():
        number = sources.setdefault(field["source"], len(sources) + 1)
        value = field["value"]
        text = ", ".join(map(str, value)) or "none" if isinstance(value, list) else value
        rows.add_row(plain(key), plain(text), field["mark"], f"[{number}]")
    counts = Counter(field["mark"] for field in fields.values())
    out = console()
    out.print(plain(product), style="bold")
    out.print(plain(f"Evidence: {product.evidence}"))
    out.print("Numbers: " + ", ".join(f"{count} {mark}" for mark, count in counts.items()) + "\n")
    out.print(rows)
    out.print()
    for source, number in sources.items():
        out.print(plain(f"[{number}] {source}"))
