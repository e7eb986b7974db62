"""A plan or a sweep as one HTML page that needs no script and no other file."""

import base64
import io
from collections.abc import Iterable
from html import escape
from importlib.metadata import version

from matplotlib.figure import Figure

from npusim.analysis import markup
from npusim.analysis.html_report import HEAD
from npusim.base.files import PathLike, replacing

_TRUST = (
    "These figures come from a simulation of each chip's kernels and of the serving engine, and "
    "not from a run on the hardware. The intervals show how the latencies move when every step is "
    "as much faster or slower as measured models have been. Where the upper end misses a target, "
    "allow for more cards. Measure the chosen layout before buying many."
)


def picture(figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    encoded = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{encoded}">'


def grounds(notes: list[str]) -> list[str]:
    """The sections on what is assumed, and on how far the figures can be trusted."""
    evidence = [note for note in notes if note.startswith("Evidence") or "the intervals" in note]
    return [
        markup.heading("Assumptions", 2),
        markup.bullets(note for note in notes if note not in evidence),
        markup.heading("How far to trust it", 2),
        markup.paragraph(_TRUST),
        markup.bullets(evidence),
    ]


def write_page(path: PathLike, title: str, parts: Iterable[str]) -> None:
    """`parts` are already HTML."""
    head = f"{HEAD}\n<title>{escape(title)}</title>\n{markup.heading(title, 1)}"
    foot = f"<footer>Written by npusim {version('npusim')}.</footer>\n</html>\n"
    with replacing(path) as file:
        file.write("\n".join([head, *parts, foot]).encode(errors="backslashreplace"))
