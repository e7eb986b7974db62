"""Labels for stretches of a script."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from npusim.base.errors import InputError

current_region: ContextVar[str] = ContextVar("region", default="")


def open_range(name: str) -> None:
    if name:
        outer = current_region.get()
        current_region.set(f"{outer}/{name}" if outer else name)


def close_range(name: str, following: str = "") -> None:
    """Take the innermost range of that name out of the label. `following` takes its place."""
    outer, found, inner = f"/{current_region.get()}/".rpartition(f"/{name}/")
    if name and found:
        current_region.set("/".join(filter(None, (outer[1:], following, inner[:-1]))))
    else:
        open_range(following)


@contextmanager
def region(name: str) -> Iterator[None]:
    """Label the calls made inside, for `trace.select` and the summary. Regions may be nested."""
    if not isinstance(name, str) or not name:
        raise InputError(f"a region needs a name, as in npusim.region('decode'), not {name!r}")
    open_range(name)
    try:
        yield
    finally:
        close_range(name)
