"""Standing between a script and a function of PyTorch's."""

from collections.abc import Callable
from functools import update_wrapper, wraps
from typing import Any


def wrap(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Calls of `owner.name` go to `replacement`, with the original as their first argument."""
    original = getattr(owner, name)

    @wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, wrapped)


class Equal:
    """A wrapper that equals its function, as libraries keep those in sets and tables."""

    def __init__(self, function: Any) -> None:
        update_wrapper(self, function)  # type: ignore[arg-type]
        self._function = function

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self._function == other)

    def __hash__(self) -> int:
        return hash(self._function)

    def __reduce__(self) -> Any:
        return self._function.__name__
