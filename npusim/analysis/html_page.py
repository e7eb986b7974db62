"""One HTML file that needs no script and no other file."""

import base64
import io
from collections.abc import Iterable
from html import escape
from importlib.metadata import version

from matplotlib.figure import Figure

from npusim.base.files import PathLike, replacing

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1b1b; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
img { display: block; max-width: 100%; margin: 1rem 0 }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: .8rem 0 }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #e4e4e4; text-align: left;
  vertical-align: top }
h1 { font-size: 1.3rem }
.time { font-size: 1.15rem; margin: .4rem 0 }
.time b { font-size: 2.4rem }
.parts { display: flex; height: 1.4rem; margin-top: .8rem }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .3em }
.hazard { color: #b00020; font-weight: bold }
.part, th, td[style$=right] { white-space: nowrap }
summary { cursor: pointer }
footer { margin-top: 2rem; color: #666 }
</style>"""


def picture(figure: Figure, description: str, dpi: int = 110) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=dpi)
    encoded = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{encoded}">'


def write_page(path: PathLike, title: str, parts: Iterable[str]) -> None:
    """`parts` are already HTML."""
    head = f"{_HEAD}\n<title>{escape(title)}</title>\n<h1>{escape(title)}</h1>"
    foot = f"<footer>Written by npusim {version('npusim')}.</footer>\n</html>\n"
    with replacing(path) as file:
        file.write("\n".join([head, *parts, foot]).encode(errors="backslashreplace"))
