"""Reading text in the encodings that people use, and writing files whole or not at all."""

import gzip
import io
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from npusim.base.errors import InputError
from npusim.base.host import require_memory
from npusim.base.units import format_bytes

PathLike = str | os.PathLike[str]
_GZIP_MAGIC = b"\x1f\x8b"
# UTF-16 only with its byte-order mark: without, any bytes of an even length would pass for it.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "gb18030", "cp1252"]
_CHUNK_BYTES = 1 << 20
# The bytes, and the text that they become, which may take more than a byte for each character.
_DECODING_COPIES = 4


def read_text(path: PathLike, limit_bytes: int) -> str:
    """A text file, gzipped or not. One that is too large is refused before any of it is kept."""
    try:
        with open(path, "rb") as file:
            is_packed = file.peek(2)[:2] == _GZIP_MAGIC
            stream = gzip.GzipFile(fileobj=file) if is_packed else file
            size_bytes = os.fstat(file.fileno()).st_size
            if is_packed and file.seekable():
                # The size that a gzip file states cannot be trusted.
                size_bytes = sum(map(len, _chunks(stream, limit_bytes)))
                stream.seek(0)
            _check_size(path, size_bytes, limit_bytes)
            require_memory(_DECODING_COPIES * size_bytes, f"{path}: reading it", "Split the file.")
            data = b"".join(_chunks(stream, limit_bytes))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: a damaged gzip file. Copy or compress it again.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    # A pipe has no size until it is read.
    _check_size(path, len(data), limit_bytes)
    # Data files are mostly punctuation, which the default threshold would take for noise.
    text = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=10).best()
    if text is None:
        raise InputError(f"{path}: not a text file. Save it as UTF-8.")
    return str(text).lstrip("\ufeff")


def _chunks(stream: io.BufferedIOBase, limit_bytes: int) -> Iterator[bytes]:
    """Up to the first that passes the limit. One large read would reserve all that it asks for."""
    while limit_bytes >= 0 and (chunk := stream.read(_CHUNK_BYTES)):
        limit_bytes -= len(chunk)
        yield chunk


def _check_size(path: PathLike, size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        limit = format_bytes(limit_bytes)
        raise InputError(f"{path}: larger than the limit of {limit}. Check the path, or split it.")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is written to the end."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # Renaming over a pipe or a device would destroy it.
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name[:40]}.{os.getpid()}.partial")
        try:
            with open(partial, "wb") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None
