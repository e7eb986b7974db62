"""Checking where a command will write, before work that may be long."""

import os

from npusim.base.errors import InputError


def check_output(flag: str, path: str | None, **inputs: str) -> None:
    """Refuse a file that cannot be written, or that is one of `inputs`, named for the message."""
    if path is None:
        return
    full = existing = os.path.abspath(path)
    if os.path.isdir(full):
        raise InputError(f"{flag} {path} is a folder; name a file")
    for name, source in inputs.items():
        if os.path.isfile(full) and os.path.isfile(source) and os.path.samefile(full, source):
            raise InputError(f"{flag} {path} would replace the {name}; name another file")
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if not os.access(existing, os.W_OK) or not (existing == full or os.path.isdir(existing)):
        raise InputError(f"{flag} {path}: cannot write it; name another place")
