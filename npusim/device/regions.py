"""Labels for stretches of a script."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from npusim.base.errors import InputError

current_region: ContextVar[str] = ContextVar("region", default="")


@contextmanager
def region(name: str) -> Iterator[None]:
    """Label the calls made inside, for `trace.select` and the summary. Regions may be nested."""
    if not isinstance(name, str) or not name:
        raise InputError(f"a region needs a name, as in npusim.region('decode'), not {name!r}")
    outer = current_region.get()
    current_region.set(f"{outer}/{name}" if outer else name)
    try:
        yield
    finally:
        current_region.set(outer)
