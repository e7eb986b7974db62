"""YAML as plain data, with the line of every key.

Scalars follow YAML 1.2 (`1.6e12` is a number, `010` is ten, `no` is text), which PyYAML's own
loaders do not. Tags build nothing, so no file can run code.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from npusim.base import limits
from npusim.base.errors import InputError
from npusim.base.files import PathLike, read_text

KeyPath = tuple[str | int, ...]

_INT = re.compile(r"[-+]?\d[\d_]{0,400}", re.ASCII)
_HEX = re.compile(r"0x[0-9a-fA-F]{1,400}")
_FLOAT = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NON_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
# Text copied from a web page has no-break spaces, which YAML would take as part of a name.
_PASTED_SPACES = re.compile(r"(?<![^\s:,\[{-])\u00a0+")
_TOO_DEEP = f"nested deeper than the limit of {limits.MAX_NESTING_DEPTH} levels"
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


@dataclass(frozen=True)
class Document:
    """A parsed file."""

    name: str
    data: Any
    lines: dict[KeyPath, int]

    def place(self, path: KeyPath) -> str:
        """`file:line` of a key, or of the nearest key around it."""
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.name}:{self.lines.get(path, 1)}"

    def error(self, path: KeyPath, message: str) -> InputError:
        return InputError(f"{self.place(path)}: {message}")

    def check_version(self, latest: int) -> None:
        stated = self.data.get("version", latest)
        if plain_scalar(str(stated)) not in range(1, latest + 1):
            message = (
                f"format version {stated} is unknown; the latest is {latest}, so upgrade npusim"
            )
            raise self.error(("version",), message)


def plain_scalar(text: str) -> Any:
    """What unquoted text means."""
    if _INT.fullmatch(text):
        return int(text.replace("_", ""))
    if _HEX.fullmatch(text):
        return int(text, 16)
    if _FLOAT.fullmatch(text):
        return float(text)
    if _NON_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return _WORDS.get(text.lower(), text)


def read_yaml(path: PathLike) -> Document:
    name = str(path)
    text = _PASTED_SPACES.sub(lambda run: " " * len(run[0]), read_text(path, limits.MAX_YAML_BYTES))
    events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    builder = _Builder(name, events)
    try:
        return Document(name, builder.document(), builder.lines)
    except yaml.MarkedYAMLError as error:
        row = error.problem_mark.line if error.problem_mark else 0
        if "nesting depth" in str(error.problem):
            raise InputError(f"{name}:{row + 1}: {_TOO_DEEP}") from None
        fix = _syntax_fix("".join(text.splitlines()[row : row + 1]))
        raise InputError(f"{name}:{row + 1}: not valid YAML: {error.problem}. {fix}") from None
    except yaml.YAMLError:
        raise InputError(f"{name}: holds control characters. Save it as UTF-8 text.") from None


def _syntax_fix(line: str) -> str:
    if line.lstrip().startswith("```"):
        return "Remove the Markdown fence (```) around it."
    if line.lstrip(" ").startswith("\t"):
        return "Indent with spaces, not tabs."
    return "Check the indentation, brackets and quotes here and on the line above."


class _Builder:
    def __init__(self, name: str, events: Iterator[Any]) -> None:
        self.name = name
        self.events = events
        self.lines: dict[KeyPath, int] = {}
        # Each with its value, its count of nodes and how many levels lie below it.
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.deepest = 0
        self.nodes = 0

    def fail(self, event: Any, message: str) -> InputError:
        return InputError(f"{self.name}:{event.start_mark.line + 1}: {message}")

    def document(self) -> Any:
        data = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.node(event, ())) is not None:
                if data is not None:
                    raise self.fail(event, "a second YAML document; keep one in a file")
                data = value
        return data

    def node(self, event: Any, path: KeyPath) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fail(event, f"*{event.anchor} names no anchor that ends above it")
            value, size, height = self.anchors[event.anchor]
            self.count(event, size, len(path) + height)
            return value
        if event.tag not in (None, "!") and not re.search(r":(str|int|float|bool)$", event.tag):
            raise self.fail(event, f"the tag '{event.tag}' is not supported; remove it")
        nodes_before, deepest_before, self.deepest = self.nodes, self.deepest, 0
        self.count(event, 1, len(path))
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.style or str(event.tag).endswith(":str")
            value = event.value if is_text else plain_scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(path)
        else:
            value = self.mapping(path)
        if event.anchor:
            self.anchors[event.anchor] = value, self.nodes - nodes_before, self.deepest - len(path)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def count(self, event: Any, nodes: int, depth: int) -> None:
        self.nodes += nodes
        self.deepest = max(self.deepest, depth)
        if depth > limits.MAX_NESTING_DEPTH:
            raise self.fail(event, _TOO_DEEP)
        if self.nodes > limits.MAX_YAML_NODES:
            raise self.fail(event, f"expands past the limit of {limits.MAX_YAML_NODES:,} values")

    def sequence(self, path: KeyPath) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            inner = (*path, len(items))
            if not isinstance(event, yaml.ScalarEvent):
                self.lines[inner] = event.start_mark.line + 1
            items.append(self.node(event, inner))
        return items

    def mapping(self, path: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.fail(event, "a key must be a plain name")
            key, inner = event.value, (*path, event.value)
            if key in own:
                first = self.lines[inner]
                raise self.fail(event, f"the key '{key}' is repeated from line {first}; keep one")
            self.lines[inner] = event.start_mark.line + 1  # type: ignore[union-attr]
            own[key] = self.node(next(self.events), inner)
        merged = own.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise self.fail(event, "'<<' merges mappings only")
            own = base | own
        return own
