"""The shipped products, and the names that lead to them."""

import re
from pathlib import Path

from npusim.base.errors import InputError, suggest
from npusim.product.unshipped import chip_advice, pcie_card_advice

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the folder inside the package; a checkout holds it beside.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

DEFAULT_PRODUCT = "910b2"
ALIASES = {"a2": "910b2", "a3": "910_9382", "950": "950pr"}
_LINE, _GB = r"(atlas|a)(\d+[it]?)?", r"gi?b?"
# Words such as "inference server". A figure could mean another chip, so each is matched by itself.
_WORDS = r"(\D|(?<=box)\d+)*"
_OTHER_NAMES = {
    r"910a|atlastraining(series)?(products?)?": "910",
    rf"910b41?64{_GB}|{_LINE}a2280t64{_GB}": "910b4-1",
    r"950pr9589": "950pr",
    rf"atlas350(425t)?\D*112{_GB}": "950pr_957b",
    rf"atlas350(425t)?\D*84{_GB}": "950pr_957c",
    r"950dt9581": "950dt",
    rf"950dt96{_GB}": "950dt_9582",
    rf"{_LINE}a3(752t)?{_WORDS}((64|128){_GB}\D*)?|91093|910c": "910_9382",
    rf"{_LINE}a2(376t)?{_WORDS}(64{_GB}\D*)?": "910b2",
    rf"{_LINE}a2(280t)?{_WORDS}32{_GB}\D*": "910b4",
}
_NOT_MODELLED = "which is not modelled. See `npusim products`."
_PCIE_CARD = r"(?=(atlas|a)300[a-z]?a2|.*a2.*pcie)"
_REFUSED = {
    r"310p.*|atlasinference.*|atlas300[iv](pro|duo)?(\d+gi?b?)?": (
        f"is the Atlas inference series (310P), {_NOT_MODELLED}"
    ),
    r"310b.*|(atlas|a)(200i500|500|200i(dk)?)a2(?!box).*": (
        f"is the Atlas 200I/500 A2 (310B), {_NOT_MODELLED}"
    ),
    r"atlas350\D*": "comes in two sizes. Name 950pr_957b for 112 GiB, or 950pr_957c for 84 GiB.",
    rf"{_PCIE_CARD}.*64{_GB}.*": pcie_card_advice("910b4-1"),
    rf"{_PCIE_CARD}.*": pcie_card_advice("910b4"),
}


def shipped_names() -> list[str]:
    return sorted(path.stem for path in CONFIGS.glob("*.yaml"))


def _squeeze(name: str) -> str:
    return re.sub(r"[\s_/(),-]", "", name.lower()).removeprefix("huawei").removeprefix("ascend")


def shipped_path(name: str) -> Path:
    """The file of a chip, an alias or a product line."""
    key = _squeeze(name)
    known = {_squeeze(chip): chip for chip in shipped_names()} | ALIASES
    if key in known:
        return CONFIGS / f"{known[key]}.yaml"
    if advice := _match(_REFUSED, key) or chip_advice(key):
        raise InputError(f"'{name}' {advice}")
    if chip := _match(_OTHER_NAMES, key):
        return CONFIGS / f"{chip}.yaml"
    # The nearest spelling of a card's name would be some other card.
    by_chip = "Name its chip, as `npu-smi info` shows it; `npusim products` lists the chips."
    fix = by_chip if key.startswith("atlas") else suggest(key, [*shipped_names(), *ALIASES])
    raise InputError(f"unknown product '{name}'. {fix}")


def _match(by_pattern: dict[str, str], key: str) -> str | None:
    return next((text for pattern, text in by_pattern.items() if re.fullmatch(pattern, key)), None)
