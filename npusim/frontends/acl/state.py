"""What the runtime remembers about a device, and how an error becomes a status."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import NamedTuple, ParamSpec
from weakref import WeakKeyDictionary

from npusim.base.errors import RefusedError
from npusim.device import Device
from npusim.frontends.acl.enum_values import ACL_SUCCESS
from npusim.frontends.cards import cards

_P = ParamSpec("_P")


class Block(NamedTuple):
    """What was asked of an allocator, and where."""

    size_bytes: int
    source: str


class aclrtContext:
    """A handle. All contexts of a device share its memory and streams."""


@dataclass
class State:
    initialized: bool = False
    finalized: bool = False
    # Each with the index of its card.
    contexts: dict[aclrtContext | None, int] = field(default_factory=dict)
    # The blocks from aclrtMalloc: aclrtFree must not take those of another front end.
    blocks: dict[int, Block] = field(default_factory=dict)
    recent_error: str | None = None
    # The line of a C program that is making the present call.
    source: str = ""


_states: WeakKeyDictionary[Device, State] = WeakKeyDictionary()


def current_state() -> State:
    """The cards of a host share it."""
    return _states.setdefault(cards()[0], State())


def report(caller: str, error: RefusedError) -> int:
    """Keep an error's text for aclGetRecentErrMsg, and give its status."""
    current_state().recent_error = f"{caller}: {error}"
    return error.status


def returns_status(function: Callable[_P, None]) -> Callable[_P, int]:
    """Turn a function that raises RefusedError into one that returns the status."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> int:
        try:
            function(*args, **kwargs)
        except RefusedError as error:
            return report(call.__name__, error)
        return ACL_SUCCESS

    return call
