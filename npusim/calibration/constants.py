"""A product's fitted constants as plain numbers, and back."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import yaml

from npusim.base.errors import InputError
from npusim.product import Product, load_product
from npusim.product.loading import FORMAT_VERSION

# Marked as fitted, but read off counters or chosen among a few values: no search can move them.
_NOT_SEARCHED = (
    "clock",
    "cube.hf32_depth",
    "hbm.first_miss",
    "interconnect.",
    "collectives.",
    "host.",
    "tiling.",
    "work.",
    "transfers.line",
    "vector.startup_cycles",
    "vector.bank_conflict_cycles",
    "scalar.",
    "classes.",
    "kernels.",
)
_QUANTITY = re.compile(r"\s*([-+.\deE]+)\s*(.*)")


class Constant(NamedTuple):
    key: str
    value: float
    unit: str
    is_share: bool

    def written(self, value: float) -> Any:
        rounded = float(f"{value:.3g}")
        return f"{rounded:g} {self.unit}" if self.unit else rounded


def chip_constants(product: Product, keys: Mapping[str, Any] | None = None) -> list[Constant]:
    """Those that every kernel shares, with the values of `keys` where it has them."""
    constants = []
    for key, mark in product.marks.items():
        match = _QUANTITY.fullmatch(str((keys or {}).get(key, product.written[key])))
        if mark.kind == "fitted" and match and not key.startswith(_NOT_SEARCHED):
            number, unit = match.groups()
            is_share = not unit and _is_share(product, key)
            constants.append(Constant(key, float(number), unit, is_share))
    return constants


def _is_share(product: Product, key: str) -> bool:
    """Whether the product refuses a value above one."""
    try:
        load_product(product, {key: 1.5})
    except InputError:
        return True
    return False


def entry_keys(section: str, name: str, values: Mapping[str, float]) -> dict[str, Any]:
    """The keys of a product file for some fields of a class or a kernel."""
    keys: dict[str, Any] = {}
    for field, value in values.items():
        rounded = float(f"{value:.3g}")
        key, written = ("code", f"{max(1, rounded):.0f} B") if "code" in field else (field, rounded)
        keys[f"{section}.{name}.{key}"] = written
    return keys


def product_text(
    extends: str,
    given: Mapping[str, Any],
    fitted: Mapping[str, Any],
    source: str,
    evidence: str | None,
) -> str:
    """A product file with the `given` keys, and those `fitted` to `source`."""
    tree: dict[str, Any] = {"version": FORMAT_VERSION, "extends": extends}
    if evidence:
        tree["evidence"] = evidence
    for key, value in {**given, **fitted}.items():
        *sections, leaf = key.split(".")
        node = tree
        for section in sections:
            node = node.setdefault(section, {})
        node[leaf] = value
    # A key covers only what this file sets below it.
    marked = dict.fromkeys(re.sub(r"^(classes|kernels)\..*", r"\1", key) for key in fitted)
    tree["marks"] = [{"fitted": source, "keys": list(marked)}]
    text = yaml.safe_dump(
        tree, sort_keys=False, default_flow_style=None, width=100, allow_unicode=True
    )
    return f"# Made by `npusim calibrate`.\n{text}"
