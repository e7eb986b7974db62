"""The error for a name of the vendor's that npusim does not offer."""

from typing import NoReturn


def lack_message(name: str) -> str:
    return f"npusim lacks {name}. Its manual lists the names that it offers"


def lacking_attribute(module: str, name: str) -> NoReturn:
    """For a module's `__getattr__`."""
    raise AttributeError(lack_message(f"{module}.{name}"))
