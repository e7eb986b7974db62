"""Small pieces of HTML. Every function takes plain text and escapes it."""

from collections.abc import Iterable, Sequence
from html import escape


def heading(text: object, level: int = 4) -> str:
    return f"<h{level}>{escape(str(text))}</h{level}>"


def paragraph(text: object) -> str:
    return f"<p>{escape(str(text))}</p>"


def bullets(items: Iterable[object]) -> str:
    body = "".join(f"<li>{escape(str(item))}</li>" for item in items)
    return f"<ul>{body}</ul>" if body else ""


def facts(pairs: Iterable[tuple[str, object]]) -> str:
    """A table of names and their values."""
    body = "".join(f"<tr>{_cell('th', name)}{_cell('td', value)}</tr>" for name, value in pairs)
    return f"<table><tbody>{body}</tbody></table>"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A header that starts with `>` aligns its column to the right."""
    sides = ["right" if header.startswith(">") else "left" for header in headers]

    def line(tag: str, cells: Iterable[object]) -> str:
        joined = "".join(_cell(tag, text, side) for text, side in zip(cells, sides, strict=True))
        return f"<tr>{joined}</tr>"

    head = line("th", (header.removeprefix(">") for header in headers))
    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def block(*pieces: str) -> str:
    """Joins pieces that are already HTML. The classes keep a notebook from typesetting `$x$`."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def _cell(tag: str, text: object, side: str = "left") -> str:
    return f'<{tag} style="text-align:{side}">{escape(str(text))}</{tag}>'
