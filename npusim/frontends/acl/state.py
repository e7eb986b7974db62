"""What the runtime remembers about a device, and how an error becomes a status."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import ParamSpec
from weakref import WeakKeyDictionary

from npusim.base.errors import RefusedError
from npusim.device import Device, current_device
from npusim.frontends.acl.enum_values import ACL_ERROR_RT_STREAM_CONTEXT, ACL_SUCCESS

_P = ParamSpec("_P")


class aclrtStream:
    """A handle. Work runs as it is queued, so all streams share the device's one order."""


class aclrtContext:
    """A handle. All contexts of a device share its memory and streams."""


@dataclass
class State:
    initialized: bool = False
    finalized: bool = False
    streams: set[aclrtStream] = field(default_factory=set)
    contexts: set[aclrtContext] = field(default_factory=set)
    # The blocks from aclrtMalloc: aclrtFree must not take those of another front end.
    blocks: set[int] = field(default_factory=set)
    recent_error: str | None = None


_states: WeakKeyDictionary[Device, State] = WeakKeyDictionary()


def current_state() -> State:
    return _states.setdefault(current_device(), State())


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


def check_stream(stream: aclrtStream | None, status: int = ACL_ERROR_RT_STREAM_CONTEXT) -> None:
    """A null stream is the default one."""
    if stream is not None and stream not in current_state().streams:
        raise RefusedError("the stream was destroyed, or belongs to another device", status)
