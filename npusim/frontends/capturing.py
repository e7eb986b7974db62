"""How a graph learns of the work that a script gives the device, whichever way that comes in."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])


class Listener(Protocol):
    def enter(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Make the call."""

    def check_wait(self, what: str) -> None:
        """Raise if the host may not wait for the device now."""


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def recorded(function: _F) -> _F:
    """Marks work that a graph can do again. All its tensors must be arguments or results."""

    @wraps(function, updated=())
    def entry(*args: Any, **kwargs: Any) -> Any:
        if (current := listener.get()) is None:
            return function(*args, **kwargs)
        return current.enter(function, args, kwargs)

    return cast(_F, entry)


def check_wait(what: str) -> None:
    if current := listener.get():
        current.check_wait(what)
