"""Reading what a config.json says of its dtypes, in the forms that quantising tools write."""

import re
import reprlib
from typing import Any

from npusim.base.dtypes import FLOAT8_E4M3, INT8, DType, dtype_of
from npusim.base.errors import InputError
from npusim.planning.models.layers import Role
from npusim.planning.models.precision import FORMATS, ROLES, Checkpoint, Format, format_of

_Fields = dict[str, Any]
_LEFT_OUT_KEYS = (
    *("ignore", "modules_to_not_convert", "ignored_layers", "exclude", "exclude_modules"),
    "llm_int8_skip_modules",
)
# Modules that a plan keeps in 16 bits anyway, or does not hold.
_SMALL = re.compile(r"norm|gate\W*$|router|conv|indexer|in_proj_[ab]|vis(ual|ion)|mtp|bias")
_ROLE_OF_NAME: dict[Role, str] = {
    "shared": r"shared_expert",
    "experts": r"experts",
    "attention": r"attn|attention|[qkvo]_proj",
    "mlp": r"mlp|(gate|up|down)_proj",
}
_NAMED = re.compile(r"w[48]a(8|16)|fp[48]")


def read_checkpoint(fields: _Fields, layers: int) -> tuple[Checkpoint, list[str]]:
    """Also gives a note for whatever is not applied."""
    notes, dtype = [], None
    if (name := fields.get("dtype") or fields.get("torch_dtype")) not in (None, "auto"):
        try:
            dtype = dtype_of(name)
        except InputError:
            notes.append(f"The config's dtype, {reprlib.repr(name)}, is unknown and not applied.")
    scheme = fields.get("quantization_config") or fields.get("compression_config")
    scheme = scheme or fields.get("quantize") or fields.get("quantization")
    if not scheme:
        return Checkpoint(dtype), notes
    scheme = scheme if isinstance(scheme, dict) else {"quant_method": scheme}
    if not (formats := _formats(scheme)):
        method = reprlib.repr(scheme.get("quant_method", scheme))
        advice = "Give the nearest with --weights."
        notes.append(f"The config's quantisation, {method}, is unknown and not applied. {advice}")
    for role, count in _left_out(scheme, layers).items():
        if 2 * count >= layers:
            formats.pop(role, None)
        if count < layers:
            planned = "none" if 2 * count >= layers else "all"
            cause = f"The config leaves {role} weights of {count} of {layers} layers unquantised"
            notes.append(f"{cause}; {planned} are planned as quantised.")
    if experts := format_of(scheme.get("expert_dtype") or fields.get("expert_dtype")):
        formats["experts"] = experts
    return Checkpoint(dtype, tuple(formats.items()), _cache_dtype(scheme)), notes


def _section(fields: _Fields, key: str) -> _Fields:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def _formats(scheme: _Fields) -> dict[Role, Format]:
    formats: dict[Role, Format] = {}
    groups = _section(scheme, "config_groups")
    for group in (_section(groups, name) for name in groups):
        weights, inputs = _section(group, "weights"), _section(group, "input_activations")
        is_float, size = weights.get("type") == "float", weights.get("group_size")
        if found := _by_bits(weights.get("num_bits"), size, is_float, bool(inputs)):
            if roles := [r for r in map(_role, _names(group.get("targets"))) if r]:
                formats |= dict.fromkeys(roles, found)
            else:
                formats = dict.fromkeys(ROLES, found) | formats
    if groups:
        return formats
    keys = "quant_method", "quant_algo", "model_quant_type", "quant_type"
    if named := _NAMED.search(" ".join(str(scheme.get(key)) for key in keys).lower()):
        found = format_of(named[0])
    else:
        loaded = next((n for n in (4, 8) if scheme.get(f"load_in_{n}bit")), None)
        bits = scheme.get("bits") or scheme.get("w_bit") or loaded
        found = _by_bits(bits, scheme.get("group_size") or scheme.get("q_group_size"))
    return dict.fromkeys(ROLES, found) if found else {}


def _by_bits(
    bits: object, group_size: object, is_float: bool = False, has_narrow_inputs: bool = False
) -> Format | None:
    if bits not in (4, 8, "4", "8"):
        return None
    if is_float:
        return format_of(f"fp{bits}")
    found = format_of(f"w{bits}a{8 if has_narrow_inputs else 16}") or FORMATS["w4a16"]
    return found.in_groups(group_size) if type(group_size) is int and group_size > 1 else found


def _names(listed: object) -> list[str]:
    return [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []


def _role(name: str) -> Role | None:
    """Names may be patterns. They are searched for words, and never run."""
    if _SMALL.search(name):
        return None
    return next((role for role, words in _ROLE_OF_NAME.items() if re.search(words, name)), None)


def _left_out(scheme: _Fields, layers: int) -> dict[Role, int]:
    """In how many layers each role is not quantised."""
    found: dict[Role, set[int]] = {}
    for name in (name for key in _LEFT_OUT_KEYS for name in _names(scheme.get(key))):
        if role := _role(name):
            number = re.search(r"layers\W{1,2}(\d{1,6})\b", name)
            found.setdefault(role, set()).update([int(number[1])] if number else range(layers))
    return {role: len(numbers) for role, numbers in found.items()}


def _cache_dtype(scheme: _Fields) -> DType | None:
    if cache := _section(scheme, "kv_cache_scheme"):
        return FLOAT8_E4M3 if cache.get("type") == "float" else INT8
    named = str(scheme.get("kv_cache_quant_algo") or scheme.get("kv_quant_type")).lower()
    return {"fp8": FLOAT8_E4M3, "int8": INT8, "c8": INT8}.get(named)
