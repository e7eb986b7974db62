"""From a name or a YAML file, through `extends` and overrides, to a checked product."""

import os
import re
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from npusim.base import limits
from npusim.base.dtypes import dtype_of
from npusim.base.errors import BadKeyError, InputError, suggest
from npusim.base.files import PathLike
from npusim.base.tensor import Space
from npusim.base.units import format_bytes
from npusim.base.yamlfile import Document, KeyPath, plain_scalar, read_yaml
from npusim.product.fields import Mark, Product
from npusim.product.names import CONFIGS, DEFAULT_PRODUCT, shipped_path
from npusim.product.section import Section

FORMAT_VERSION = 2
Overrides = Mapping[str, Any] | Iterable[str]

_CAPABILITIES = {path.stem: path for path in CONFIGS.glob("capabilities/*.yaml")}
_FILE_KEYS = ("version", "extends", "marks")
_TEXT_KEYS = ("name", "chip", "line", "family", "evidence")
_MARK_KINDS = ("published", "fitted", "assumed")
_BUFFER_KEYS = {Space.UB: ("vector", "unified_buffer"), Space.SSBUF: ("scalar", "shared_buffer")}
# The sections that are keyed by dtype.
_BY_DTYPE = re.compile(
    r"(cube\.depth|vector\.emulation|vector\.instructions\.\w+|.*_quantised_row)\.(.+)"
)
# Past these, a count of cycles or a share may make a simulated time overflow.
_LEAST_NUMBER, _MOST_NUMBER = 1e-12, 1e12


class _Entry(NamedTuple):
    value: Any
    place: str
    mark: Mark


_Entries = dict[KeyPath, _Entry]


def load_product(spec: PathLike | Product = DEFAULT_PRODUCT, overrides: Overrides = ()) -> Product:
    """A product by name or YAML path. Overrides are `dotted.key=value` texts, or a mapping."""
    changes = _override_entries(overrides)
    if isinstance(spec, Product):
        return _build(_merge(_stored_entries(product_state(spec)), changes)) if changes else spec
    return _build(_merge(_file_entries(_locate(os.fspath(spec), Path()), ()), changes))


def override_values(overrides: Iterable[str]) -> dict[str, Any]:
    return dict(map(_split, overrides))


def product_state(product: Product) -> dict[str, Any]:
    """The resolved product as JSON data, for a trace to store."""
    marks = {key: mark.model_dump() for key, mark in product.marks.items()}
    return {"version": FORMAT_VERSION, "values": product.written, "marks": marks}


def restore_product(state: Mapping[str, Any]) -> Product:
    """The inverse of `product_state`."""
    return _build(_with_capabilities(_stored_entries(state)))


def _with_capabilities(entries: _Entries) -> _Entries:
    """Naming a shipped family brings its capabilities, which version 1 had no fields for."""
    family = entries.get(("family",))
    path = _CAPABILITIES.get(str(family.value)) if family else None
    if path is None:
        return entries
    own = {key: entry for key, entry in _file_entries(path, ()).items() if key != ("name",)}
    return _merge(own, entries)


def _stored_entries(state: Mapping[str, Any]) -> _Entries:
    unmarked = {"kind": "assumed", "source": ""}
    return {
        tuple(key.split(".")): _Entry(value, "product", Mark(**state["marks"].get(key, unmarked)))
        for key, value in state["values"].items()
    }


def _locate(spec: str, folder: Path) -> Path:
    path = folder / spec
    if path.suffix.lower() in (".yaml", ".yml"):
        return path
    try:
        return shipped_path(spec)
    except InputError:
        if os.path.isfile(path):
            return path
        raise


_read_shipped = cache(read_yaml)


def _file_entries(path: Path, chain: tuple[Path, ...]) -> _Entries:
    document = _read_shipped(path) if CONFIGS in path.parents else read_yaml(path)
    data = document.data
    if not isinstance(data, dict):
        raise document.error((), "a product is a mapping of keys, such as `extends: 910b2`")
    document.check_version(FORMAT_VERSION)
    marks = _read_marks(document)
    unmarked = Mark(kind="assumed", source=f"set in {path.name}")
    own: _Entries = {("name",): _Entry(path.stem, document.place(()), unmarked)}
    if path.parent == CONFIGS:
        own[("chip",)] = own[("name",)]
    seen = set()
    for key, value in _leaves({k: v for k, v in data.items() if k not in _FILE_KEYS}, ()):
        if key in seen:
            raise document.error(key, f"{_dotted(key)} is given twice, in two spellings; keep one")
        seen.add(key)
        prefixes = (_dotted(key[:length]) for length in range(len(key), 0, -1))
        mark = next((marks[prefix] for prefix in prefixes if prefix in marks), unmarked)
        own[key] = _Entry(value, document.place(key), mark)
    if "extends" not in data:
        return _with_capabilities(own)
    inherited = _file_entries(_parent(document, path, chain), (*chain, path.resolve()))
    if "inherited" in marks:
        inherited = {key: e._replace(mark=marks["inherited"]) for key, e in inherited.items()}
    own = own if CONFIGS in path.parents else _noting_changes(own)
    return _merge(inherited, _with_capabilities(own))


def _parent(document: Document, path: Path, chain: tuple[Path, ...]) -> Path:
    try:
        parent = _locate(str(document.data["extends"]), path.parent)
    except InputError as error:
        raise document.error(("extends",), str(error)) from None
    if not os.path.isfile(parent):
        raise document.error(("extends",), f"there is no file {parent}; check the path")
    if parent.resolve() in (*chain, path.resolve()):
        raise document.error(
            ("extends",), f"`extends` leads back to {parent.name}; break the cycle"
        )
    if len(chain) >= limits.MAX_EXTENDS_DEPTH:
        raise document.error(("extends",), f"more than {limits.MAX_EXTENDS_DEPTH} files extended")
    return parent


def _noting_changes(entries: _Entries) -> _Entries:
    """A changed chip is not the chip that was measured, so it cannot keep that evidence."""
    if all(path[0] in _TEXT_KEYS for path in entries):
        return entries
    note = "A changed product: no measurement stands behind the fields that were changed."
    return {("evidence",): next(iter(entries.values()))._replace(value=note)} | entries


def _read_marks(document: Document) -> dict[str, Mark]:
    groups = document.data.get("marks") or []
    marks = {}
    for index, group in enumerate(groups if isinstance(groups, list) else [groups]):
        kinds = [kind for kind in _MARK_KINDS if isinstance(group, dict) and kind in group]
        if len(kinds) != 1 or len(group) != 2 or not isinstance(group.get("keys"), list):
            form = "{published|fitted|assumed: SOURCE, keys: [dotted.key, ...]}"
            raise document.error(("marks", index), f"write each mark as {form}")
        mark = Mark.model_validate({"kind": kinds[0], "source": str(group[kinds[0]])})
        marks.update(dict.fromkeys(map(str, group["keys"]), mark))
    return marks


def _leaves(data: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Each value by its key, with dtypes by their own names and quoted numbers as numbers."""
    if isinstance(data, dict):
        for key, value in data.items():
            # The rest of a key with absurdly many dots stays whole, and is refused as unknown.
            yield from _leaves(value, (*path, *key.split(".", limits.MAX_NESTING_DEPTH)))
        return
    if match := _BY_DTYPE.fullmatch(_dotted(path)):
        with suppress(InputError):
            path = (*match[1].split("."), dtype_of(match[2]).name)
    is_quoted = isinstance(data, str) and path[0] not in _TEXT_KEYS
    yield path, plain_scalar(data) if is_quoted else data


def _override_entries(overrides: Overrides) -> _Entries:
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_split, overrides)
    mark = Mark(kind="assumed", source="an override")
    entries = {
        path: _Entry(leaf, f"--set {key}", mark)
        for key, value in pairs
        for path, leaf in _leaves({key: value}, ())
    }
    return _with_capabilities(_noting_changes(entries))


def _split(override: str) -> tuple[str, Any]:
    key, equals, value = override.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {override}: write dotted.key=value, as in l2.size=96MiB")
    return key.strip(), plain_scalar(value.strip().strip("'\""))


def _merge(base: _Entries, changes: _Entries) -> _Entries:
    """A change replaces whatever lay above or below its key, so the result is still a tree."""
    merged = dict(base)
    sections = {path[:length] for path in base for length in range(1, len(path))}
    for path, entry in changes.items():
        if path not in merged:
            above = [path[:length] for length in range(1, len(path))]
            below = [p for p in merged if p[: len(path)] == path] if path in sections else []
            for other in (*above, *below):
                merged.pop(other, None)
            sections.update(above)
        merged[path] = entry
    return merged


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def _build(entries: _Entries) -> Product:
    tree: dict[Any, Any] = {}
    entries = _merge({}, entries)
    for path, entry in entries.items():
        node = tree
        for key in path[:-1]:
            node = node.setdefault(key, {})
        node[path[-1]] = str(entry.value or "") if _dotted(path) in _TEXT_KEYS else entry.value
    try:
        product = Product.model_validate(tree)
    except ValidationError as error:
        # A mistyped key also shows up as a missing one, and is the more useful of the two.
        first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        is_key = first["type"] in ("extra_forbidden", "model_type", "dict_type")
        raise (BadKeyError if is_key else InputError)(_describe(first, entries)) from None
    _check_ranges(product, entries)
    written = {_dotted(path): entry.value for path, entry in entries.items()}
    marks = {_dotted(p): entry.mark for p, entry in entries.items() if p[0] not in _TEXT_KEYS}
    return product.model_copy(update={"written": written, "marks": marks})


def _check_ranges(product: Product, entries: _Entries) -> None:
    for path, (value, place, _) in entries.items():
        is_number = type(value) in (int, float) and path[0] not in _TEXT_KEYS
        if is_number and value and not _LEAST_NUMBER <= value <= _MOST_NUMBER:
            raise InputError(f"{place}: {_dotted(path)}: {value} is far from any real value")
    for space in Space:
        if space is not Space.GM and product.capacity_bytes(space) > limits.MAX_BUFFER_BYTES:
            path = _BUFFER_KEYS.get(space, ("cube", space.value))
            limit = format_bytes(limits.MAX_BUFFER_BYTES)
            raise InputError(
                f"{entries[path].place}: {_dotted(path)}: past the limit of {limit} for one core"
            )


def _describe(error: ErrorDetails, entries: _Entries) -> str:
    path = tuple(part for part in error["loc"] if part != "[key]")
    near = path[:-1] if error["type"] == "missing" else path
    places = [entry.place for key, entry in entries.items() if key[: len(near)] == near]
    prefix = f"{places[-1] if places else entries[('name',)].place}: {_dotted(path)}"
    match error["type"]:
        case "extra_forbidden":
            return f"{prefix}: unknown key. {suggest(path[-1], _keys_at(path[:-1]))}"
        case "missing":
            return f"{prefix}: missing. Give it, or start from a product with `extends: 910b2`."
        case "value_error":
            return f"{prefix}: {error['ctx']['error']}"
        case "model_type" | "dict_type":
            keys = ", ".join(_keys_at(path)) or "default"
            return f"{prefix}: this is a section; set a key inside it ({keys})"
        case "greater_than":
            return f"{prefix}: {error['input']} must be greater than zero"
    return f"{prefix}: {error['msg'].removeprefix('Input ')}, not {error['input']!r}"


def _keys_at(path: KeyPath) -> list[str]:
    """The keys that the section at `path` may hold."""
    section: Any = Product
    for part in path:
        if typing.get_origin(section) is dict:
            section = typing.get_args(section)[1]
        else:
            section = next(f.annotation for f in section.model_fields.values() if f.alias == part)
        if type(None) in typing.get_args(section):
            section = typing.get_args(section)[0]
    if typing.get_origin(section) is dict or not issubclass(section, Section):
        return []
    keys = [str(field.alias) for field in section.model_fields.values()]
    return (
        keys if path else [*(key for key in keys if key not in ("written", "marks")), *_FILE_KEYS]
    )
