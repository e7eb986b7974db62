"""Reading a model from a Hugging Face config.json, or from a shipped preset."""

import json
import os
import re
import reprlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from npusim.base.errors import InputError
from npusim.base.files import PathLike, read_text
from npusim.base.limits import MAX_CONFIG_BYTES, MAX_NESTING_DEPTH
from npusim.planning.models.architectures import ARCHITECTURES
from npusim.planning.models.language_model import Model
from npusim.planning.models.quantisation import read_checkpoint
from npusim.product.names import CONFIGS

_PRESETS = CONFIGS / "models"
# What a published name adds to that of a preset without changing the dimensions.
_DECORATION = re.compile(r"^meta-|(-(hf|chat|instruct|base|it))+$")
# What a text_config takes from the config around it.
_INHERITED = {
    *("tie_word_embeddings", "dtype", "torch_dtype"),
    *("quantization_config", "compression_config", "quantization", "quantize"),
}
# The vendor's quantising tool describes its work in this file, and not in config.json.
_DESCRIPTION = "quant_model_description.json"


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.json"))


def load_model(spec: PathLike) -> Model:
    """`spec` is a config.json, its folder, or a preset such as `Qwen/Qwen3-32B`."""
    path, name = _locate(os.fspath(spec))
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        model = _build(_parse(text), name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not model.checkpoint.formats and os.path.exists(path.with_name(_DESCRIPTION)):
        note = f"The quantisation in {_DESCRIPTION} is not read. Give it with --weights."
        return replace(model, notes=(*model.notes, note))
    return model


def _locate(spec: str) -> tuple[Path, str]:
    if os.path.exists(spec):
        path = Path(spec, "config.json") if os.path.isdir(spec) else Path(spec)
        return path, path.absolute().parent.name if path.stem == "config" else path.stem
    *organisation, name = spec.strip().lower().replace("_", "-").split("/")
    name = _DECORATION.sub("", name)
    if len(organisation) > 1 or spec.startswith((".", "/")) or name.endswith(".json"):
        raise InputError(f"{spec}: no such file or folder. Check the path.")
    if name not in preset_names():
        advice = f"Give the model's config.json, or one of: {', '.join(preset_names())}."
        raise InputError(f"{spec}: no such file, folder or preset. {advice}")
    return _PRESETS / f"{name}.json", name


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value and fields[key] != value:
            raise InputError(f"{reprlib.repr(key)} is given twice. Keep one.")
    return fields


def _parse(text: str) -> dict[str, Any]:
    if not text.strip():
        raise InputError("the file is empty. Download the model's config.json again.")
    too_deep = InputError(f"nested deeper than the limit of {MAX_NESTING_DEPTH} levels")
    try:
        document = json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        advice = "JSON allows no comment, no trailing comma and no text around the object."
        raise InputError(f"{place}: not valid JSON: {error.msg}. {advice}") from None
    except RecursionError:
        raise too_deep from None
    except InputError:
        raise
    except ValueError:
        raise InputError("holds a number that is too long to read") from None
    if not isinstance(document, dict):
        raise InputError("not a model's config.json, which is one JSON object with a model_type")
    level: list[Any] = [document]
    for _ in range(MAX_NESTING_DEPTH):
        groups = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for group in groups for item in group if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return document


def _build(outer: dict[str, Any], name: str) -> Model:
    fields, place = outer, ""
    if isinstance(nested := outer.get("text_config"), dict):
        inherited = {key: outer[key] for key in outer.keys() & _INHERITED}
        stated = {key: value for key, value in nested.items() if value is not None}
        fields, place = nested | inherited | stated, "text_config."
    kind, known = fields.get("model_type"), ", ".join(ARCHITECTURES)
    if kind is None:
        raise InputError(f"{place}model_type is missing. Add it, as one of: {known}.")
    if not isinstance(kind, str) or kind not in ARCHITECTURES:
        cause = f"{reprlib.repr(kind)} is not an architecture that the planner knows"
        raise InputError(f"{place}model_type {cause}. It knows: {known}.")
    try:
        model = ARCHITECTURES[kind].model_validate(fields).to_model(name)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        given = f"{place}{first['loc'][0]} is {reprlib.repr(first['input'])}"
        raise InputError(f"{given}: {reason[0].lower()}{reason[1:]}") from None
    checkpoint, notes = read_checkpoint(fields, len(model.layers))
    notes += [
        f"The {tower} tower ({tower}_config) is left out: only text is planned."
        for tower in ("vision", "audio")
        if outer.get(f"{tower}_config") is not None
    ]
    limit = _stretched(model.context_limit, fields)
    return replace(model, checkpoint=checkpoint, notes=tuple(notes), context_limit=limit)


def _stretched(limit: int, fields: dict[str, Any]) -> int:
    """YaRN lengthens the context, and a config need not state the result."""
    rope = fields.get("rope_scaling") or fields.get("rope_parameters")
    if not limit or not isinstance(rope, dict) or rope.get("rope_type", rope.get("type")) != "yarn":
        return limit
    with suppress(TypeError, ValueError, OverflowError, KeyError):
        original = rope.get("original_max_position_embeddings", limit)
        return max(limit, round(float(rope["factor"]) * float(original)))
    return limit
