"""Outliving whoever reads standard output and standard error, so that files are still written."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial


class ReaderGoneError(BrokenPipeError):
    """The pipe that closed is standard output or standard error, and not one of a script's own."""


@contextmanager
def deferring_write_errors() -> Iterator[list[OSError]]:
    """Once a write to either stream fails, list the error and discard the rest of that stream."""
    errors: list[OSError] = []
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    files = _files()
    for file in files:
        # Beneath the streams, as a script or a logger may hold them or their buffers.
        vars(file)["write"] = partial(_write, file, errors)
    try:
        yield errors
    finally:
        for stream in (sys.stdout, sys.stderr):
            # A script may have closed it.
            with suppress(ValueError):
                stream.flush()
        for file in files:
            vars(file).pop("write", None)


@contextmanager
def raising_write_errors() -> Iterator[None]:
    """Within `deferring_write_errors`, let a write fail as it does in plain Python."""
    deferring = {file: file.write for file in _files()}
    for file in deferring:
        vars(file)["write"] = partial(_write_or_raise, file)
    try:
        yield
    finally:
        for file, write in deferring.items():
            vars(file)["write"] = write


def _files() -> list[io.FileIO]:
    buffers = [getattr(stream, "buffer", None) for stream in (sys.stdout, sys.stderr)]
    files = [getattr(buffer, "raw", buffer) for buffer in buffers]
    return [file for file in files if isinstance(file, io.FileIO)]


def _write(file: io.FileIO, errors: list[OSError], data: bytes) -> int:
    try:
        return io.FileIO.write(file, data)
    except OSError as error:
        errors.append(error)
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), file.fileno())
        return len(data)


def _write_or_raise(file: io.FileIO, data: bytes) -> int:
    try:
        return io.FileIO.write(file, data)
    except BrokenPipeError as error:
        raise ReaderGoneError(*error.args) from None
