"""Writing to the terminal. Text is always shown as it is, never read as markup."""

import json
import re
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: object) -> str:
    """Text from a user's file, safe for the terminal and for its encoding."""
    escaped = _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def table(*headers: str) -> Table:
    """A table that folds long cells and cuts none. A header after `>` is aligned right."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for header in headers:
        if header.startswith(">"):
            result.add_column(header[1:], justify="right", no_wrap=True)
        else:
            result.add_column(header, overflow="fold")
    return result


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_message(message: str) -> None:
    """One unwrapped line on standard error, so that a path in it can be copied whole."""
    print(plain(message), file=sys.stderr)
