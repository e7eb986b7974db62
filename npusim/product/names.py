"""The shipped products, and the names that lead to them."""

import re
from pathlib import Path

from npusim.base.errors import InputError, suggest

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the folder inside the package; a checkout holds it beside.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

DEFAULT_PRODUCT = "910b2"
ALIASES = {"a2": "910b2", "a3": "910_9382", "950": "950pr"}
_OTHER_NAMES = {
    r"910a|atlastraining(series)?(products?)?": "910",
    r"950pr9589|atlas350": "950pr",
    r"950dt9581": "950dt",
    r"(atlas|a)(\d+[it]?)?a3.*|91093|910c": "910_9382",
    r"(atlas|a)(\d+[it]?)?a2.*": "910b2",
}
_NOT_MODELLED = {
    r"310p.*|atlasinference.*|atlas300[iv](pro|duo)?": "the Atlas inference series (310P)",
    r"310b.*|(atlas|a)(200i500|500|200i(dk)?)a2(?!box).*": "the Atlas 200I/500 A2 (310B)",
}


def shipped_names() -> list[str]:
    return sorted(path.stem for path in CONFIGS.glob("*.yaml"))


def _squeeze(name: str) -> str:
    return re.sub(r"[\s_/-]", "", name.lower()).removeprefix("huawei").removeprefix("ascend")


def shipped_path(name: str) -> Path:
    """The file of a chip, an alias or a product line."""
    key = _squeeze(name)
    known = {_squeeze(chip): chip for chip in shipped_names()} | ALIASES
    if key in known:
        return CONFIGS / f"{known[key]}.yaml"
    for pattern, line in _NOT_MODELLED.items():
        if re.fullmatch(pattern, key):
            raise InputError(f"'{name}' is {line}, which is not modelled. See `npusim products`.")
    for pattern, chip in _OTHER_NAMES.items():
        if re.fullmatch(pattern, key):
            return CONFIGS / f"{chip}.yaml"
    raise InputError(f"unknown product '{name}'. {suggest(key, [*shipped_names(), *ALIASES])}")
