"""Allocating, copying and filling memory."""

import warnings

import numpy as np

from npusim.base.dtypes import UINT8, Array
from npusim.base.errors import NpusimWarning, RefusedError, require
from npusim.base.tensor import Tensor, round_up
from npusim.device import Device, current_device
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl import queues, state
from npusim.frontends.acl.pointers import HostMemory, Pointer, device_bytes, host_memory, is_null
from npusim.frontends.acl.queues import aclrtStream
from npusim.frontends.acl.state import returns_status
from npusim.frontends.cards import cards

__all__ = [
    "aclrtFree",
    "aclrtFreeHost",
    "aclrtGetMemInfo",
    "aclrtMalloc",
    "aclrtMallocHost",
    "aclrtMemcpy",
    "aclrtMemcpyAsync",
    "aclrtMemset",
    "aclrtMemsetAsync",
]

_PADDING_BYTES = 32
# The side of the source and of the destination. None lets the pointer decide.
_SIDES = {
    c.ACL_MEMCPY_HOST_TO_HOST: ("host", "host"),
    c.ACL_MEMCPY_HOST_TO_DEVICE: ("host", "device"),
    c.ACL_MEMCPY_DEVICE_TO_HOST: ("device", "host"),
    c.ACL_MEMCPY_DEVICE_TO_DEVICE: ("device", "device"),
    c.ACL_MEMCPY_DEFAULT: (None, None),
    c.ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE: ("host", "device"),
    c.ACL_MEMCPY_INNER_DEVICE_TO_DEVICE: ("device", "device"),
    c.ACL_MEMCPY_INTER_DEVICE_TO_DEVICE: ("device", "device"),
}


def _check_size(size_bytes: int) -> None:
    require(size_bytes > 0, f"size must be above 0, not {size_bytes}", c.ACL_ERROR_INVALID_PARAM)


def _holder(pointer: Pointer) -> Device:
    """The card that a pointer leads to; or else the current one."""
    candidates = cards() if isinstance(pointer, int | np.integer) else []
    holders = (card for card in candidates if card.memory.block_of(int(pointer)))  # type: ignore[arg-type]
    return next(holders, current_device())


def aclrtMalloc(size: int, policy: int = c.ACL_MEM_MALLOC_HUGE_FIRST) -> tuple[int | None, int]:
    """Page sizes are not modelled, so all policies act alike."""
    try:
        _check_size(size)
        padded_bytes = round_up(int(size), _PADDING_BYTES) + _PADDING_BYTES
        address = current_device().memory.allocate(padded_bytes)
    except RefusedError as error:
        return None, state.report("aclrtMalloc", error)
    runtime = state.current_state()
    runtime.blocks[address] = state.Block(int(size), runtime.source)
    return address, c.ACL_SUCCESS


@returns_status
def aclrtFree(devPtr: Pointer) -> None:
    require(not is_null(devPtr), "the pointer is null", c.ACL_ERROR_INVALID_PARAM)
    blocks = state.current_state().blocks
    if not isinstance(devPtr, int | np.integer) or devPtr not in blocks:
        cause = "the pointer did not come from aclrtMalloc, or was already freed"
        raise RefusedError(cause, c.ACL_ERROR_RT_PARAM_INVALID)
    block = Tensor.at(int(devPtr), UINT8, (blocks.pop(int(devPtr)).size_bytes,))
    device = _holder(devPtr)
    device.check_host_write("aclrtFree", state.current_state().source, block)
    device.memory.free(int(devPtr))


def aclrtMallocHost(size: int) -> tuple[Array | None, int]:
    """Host memory, as an array of bytes."""
    try:
        _check_size(size)
    except RefusedError as error:
        return None, state.report("aclrtMallocHost", error)
    return np.zeros(size, np.uint8), c.ACL_SUCCESS


@returns_status
def aclrtFreeHost(hostPtr: Pointer) -> None:
    require(not is_null(hostPtr), "the pointer is null", c.ACL_ERROR_INVALID_PARAM)


def aclrtGetMemInfo(attr: int = c.ACL_HBM_MEM) -> tuple[int, int, int]:
    """The free and the total bytes of HBM, which is all the memory that a device has."""
    memory = current_device().memory
    return memory.capacity_bytes - memory.allocated_bytes, memory.capacity_bytes, c.ACL_SUCCESS


def _region(name: str, pointer: Pointer, size_bytes: int, side: str | None) -> Tensor | HostMemory:
    """The memory behind a pointer, once it is known to hold `size_bytes`."""
    status = c.ACL_ERROR_RT_PARAM_INVALID
    if memory := host_memory(name, pointer, size_bytes, status):
        require(side != "device", f"for this kind, {name} must be a device address", status)
        return memory
    require(side != "host", f"for this kind, {name} must be host memory", status)
    return device_bytes(name, pointer, size_bytes, status)


def _check_count(count_bytes: int, limit_bytes: int, **pointers: Pointer) -> None:
    for name, pointer in pointers.items():
        require(not is_null(pointer), f"{name} is null", c.ACL_ERROR_INVALID_PARAM)
    cause = f"count is {count_bytes}, but the destination takes {limit_bytes} bytes"
    require(0 <= count_bytes <= limit_bytes, cause, c.ACL_ERROR_RT_PARAM_INVALID)


def _store(target: Tensor | HostMemory, values: Array, size_bytes: int) -> None:
    if isinstance(target, Tensor):
        current_device().write(target, values)
    else:
        target.write(np.broadcast_to(values, size_bytes))


def _copy(
    dst: Pointer,
    limit_bytes: int,
    src: Pointer,
    count_bytes: int,
    kind: int,
    stream: aclrtStream | None,
) -> None:
    if count_bytes == 0:
        return
    _check_count(count_bytes, limit_bytes, dst=dst, src=src)
    require(kind in _SIDES, f"{kind} is not an aclrtMemcpyKind", c.ACL_ERROR_INVALID_PARAM)
    if _SIDES[kind][0] != "host" != _SIDES[kind][1] and _holder(src) is not _holder(dst):
        return _copy_between(dst, src, count_bytes, stream)
    source = _region("src", src, count_bytes, _SIDES[kind][0])
    target = _region("dst", dst, count_bytes, _SIDES[kind][1])
    device = current_device()
    if device.timing_only and isinstance(target, Tensor):
        # There are no bytes to move, but the destination still leaves L2.
        device.write(target, np.zeros((), np.uint8))
    elif not isinstance(source, Tensor):
        _store(target, source.read(count_bytes), count_bytes)
    elif device.timing_only:
        message = "a timing-only run holds no values, so the host's memory is left as it was"
        warnings.warn(message, NpusimWarning, stacklevel=4)
    else:
        _store(target, device.read(source), count_bytes)
    if any(ends := [end if isinstance(end, Tensor) else None for end in (target, source)]):
        queues.submit(stream, "aclrtMemcpy", *ends)


def _copy_between(dst: Pointer, src: Pointer, size_bytes: int, stream: aclrtStream | None) -> None:
    """It is queued on the current card's stream, and waits for none of the other card's."""
    status, own = c.ACL_ERROR_RT_PARAM_INVALID, current_device()
    with _holder(src) as sender:
        read = device_bytes("src", src, size_bytes, status)
    with _holder(dst) as receiver:
        written = device_bytes("dst", dst, size_bytes, status)
    require(own in (sender, receiver), "neither src nor dst is on the current device", status)
    receiver.write(written, np.zeros((), np.uint8) if own.timing_only else sender.read(read))
    if own is sender:
        queues.submit(stream, "HcclSend", read, own.index, receiver.index)
    else:
        queues.submit(stream, "HcclRecv", written, own.index, sender.index)


def _fill(
    pointer: Pointer,
    limit_bytes: int,
    value: int,
    count_bytes: int,
    stream: aclrtStream | None,
) -> None:
    if count_bytes == 0:
        return
    _check_count(count_bytes, limit_bytes, devPtr=pointer)
    target = _region("devPtr", pointer, count_bytes, None)
    _store(target, np.array(int(value) & 0xFF, np.uint8), count_bytes)
    if isinstance(target, Tensor):
        queues.submit(stream, "aclrtMemset", target)


@returns_status
def aclrtMemcpy(dst: Pointer, destMax: int, src: Pointer, count: int, kind: int) -> None:
    """Copy `count` bytes. A host array is read and written in row-major order."""
    _copy(dst, destMax, src, count, kind, None)


@returns_status
def aclrtMemcpyAsync(
    dst: Pointer, destMax: int, src: Pointer, count: int, kind: int, stream: aclrtStream | None
) -> None:
    _copy(dst, destMax, src, count, kind, queues.live_stream(stream))


@returns_status
def aclrtMemset(devPtr: Pointer, maxCount: int, value: int, count: int) -> None:
    """Set `count` bytes, on the device or the host, to the low byte of `value`."""
    _fill(devPtr, maxCount, value, count, None)


@returns_status
def aclrtMemsetAsync(
    devPtr: Pointer, maxCount: int, value: int, count: int, stream: aclrtStream | None
) -> None:
    _fill(devPtr, maxCount, value, count, queues.live_stream(stream))
