"""Initialisation, devices and contexts."""

from npusim.base.errors import RefusedError, require
from npusim.base.files import PathLike
from npusim.device import Device, current_device
from npusim.device.device import choose_device
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl import queues, state
from npusim.frontends.acl.state import aclrtContext, current_state, returns_status
from npusim.frontends.cards import cards, no_such_card

__all__ = [
    "aclFinalize",
    "aclGetRecentErrMsg",
    "aclInit",
    "aclrtCreateContext",
    "aclrtDestroyContext",
    "aclrtGetDevice",
    "aclrtGetDeviceCount",
    "aclrtGetRunMode",
    "aclrtGetSocName",
    "aclrtResetDevice",
    "aclrtSetCurrentContext",
    "aclrtSetDevice",
]


@returns_status
def aclInit(configPath: PathLike | None = None) -> None:
    """Optional here: every other call works without it. The file is not read."""
    runtime = current_state()
    require(not runtime.initialized, "already initialised", c.ACL_ERROR_REPEAT_INITIALIZE)
    runtime.initialized, runtime.finalized = True, False


@returns_status
def aclFinalize() -> None:
    runtime = current_state()
    require(not runtime.finalized, "already finalised", c.ACL_ERROR_REPEAT_FINALIZE)
    runtime.initialized, runtime.finalized = False, True


def aclGetRecentErrMsg() -> str | None:
    """The cause of the last failure on this device."""
    return current_state().recent_error


def _card(device_id: int) -> Device:
    cause = f"there is no device {device_id}: {no_such_card()}"
    require(device_id in range(len(cards())), cause, c.ACL_ERROR_RT_INVALID_DEVICEID)
    return cards()[device_id]


@returns_status
def aclrtSetDevice(deviceId: int) -> None:
    choose_device(_card(deviceId))


@returns_status
def aclrtResetDevice(deviceId: int) -> None:
    """Memory, streams and the trace stay, so that a run can be inspected afterwards."""
    with _card(deviceId):
        queues.drain_streams()


def aclrtGetDevice() -> tuple[int, int]:
    return current_device().index, c.ACL_SUCCESS


def aclrtGetDeviceCount() -> tuple[int, int]:
    return len(cards()), c.ACL_SUCCESS


def aclrtGetRunMode() -> tuple[int, int]:
    return c.ACL_HOST, c.ACL_SUCCESS


def aclrtGetSocName() -> str:
    return f"Ascend{current_device().product.name.upper()}"


def aclrtCreateContext(deviceId: int) -> tuple[aclrtContext | None, int]:
    try:
        choose_device(_card(deviceId))
    except RefusedError as error:
        return None, state.report("aclrtCreateContext", error)
    context = aclrtContext()
    current_state().contexts[context] = current_device().index
    return context, c.ACL_SUCCESS


def _owner(context: aclrtContext | None) -> Device:
    if context is None:
        raise RefusedError("the context is null", c.ACL_ERROR_INVALID_PARAM)
    cause = "the context was destroyed, or belongs to another device"
    require(context in current_state().contexts, cause, c.ACL_ERROR_RT_CONTEXT_NULL)
    return cards()[current_state().contexts[context]]


@returns_status
def aclrtSetCurrentContext(context: aclrtContext | None) -> None:
    choose_device(_owner(context))


@returns_status
def aclrtDestroyContext(context: aclrtContext | None) -> None:
    _owner(context)
    del current_state().contexts[context]
