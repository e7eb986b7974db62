"""Reading text in the encodings that people use, and writing files whole or not at all."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from npusim.base.errors import InputError
from npusim.base.units import format_bytes

PathLike = str | os.PathLike[str]
_GZIP_MAGIC = b"\x1f\x8b"
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]


def read_text(path: PathLike, limit_bytes: int) -> str:
    try:
        with open(path, "rb") as file:
            is_packed = file.peek(2)[:2] == _GZIP_MAGIC
            data = (gzip.GzipFile(fileobj=file) if is_packed else file).read(limit_bytes + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: a damaged gzip file. Copy or compress it again.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    if len(data) > limit_bytes:
        raise InputError(f"{path}: larger than the limit of {format_bytes(limit_bytes)}")
    # Data files are mostly punctuation, which the default threshold would take for noise.
    text = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=10).best()
    if text is None:
        raise InputError(f"{path}: not a text file. Save it as UTF-8.")
    return str(text).lstrip("\ufeff")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is written to the end."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        if target.exists() and not target.is_file():
            # Renaming over a pipe or a device would destroy it.
            with open(target, "wb") as file:
                yield file
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "wb") as file:
                yield file
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None
