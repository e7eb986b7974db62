"""Standing between a script and a function of PyTorch's."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def wrap(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Calls of `owner.name` go to `replacement`, with the original as their first argument."""
    original = getattr(owner, name)

    @wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, wrapped)
