"""Showing a figure in a notebook, and writing it to a file."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from npusim.base.errors import InputError
from npusim.base.files import PathLike, replacing

_FORMATS = ("png", "svg", "pdf")


class NotebookFigure(Figure):
    """Draws itself in a notebook that has not imported pyplot, which a bare Figure does not."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def picture_format(path: PathLike) -> str:
    """Ask before long work, so that a wrong name is refused at once."""
    suffix = Path(path).suffix.lower().removeprefix(".") or "png"
    if suffix not in _FORMATS:
        raise InputError(f"{path}: a picture's name must end in .{', .'.join(_FORMATS)}")
    return suffix


def save_figure(figure: Figure, path: PathLike) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=picture_format(path), dpi=110)
