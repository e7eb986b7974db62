"""The two phases of a call: check it and size its workspace, then run it."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from npusim.base.dtypes import Array
from npusim.base.errors import InputError, ProgramError, RefusedError, require
from npusim.base.tensor import Tensor
from npusim.device import Device, current_device
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl.descriptor_arguments import Argument
from npusim.frontends.acl.pointers import Pointer, check_allocated, device_bytes, is_null
from npusim.frontends.acl.state import aclrtStream, check_stream, returns_status
from npusim.ops.dry_run import Arena, dry_run

__all__ = ["aclDestroyAclOpExecutor", "aclOpExecutor", "aclSetAclOpExecutorRepeatable"]


@dataclass(eq=False)
class aclOpExecutor:
    """A checked call. It keeps addresses, not descriptors, so these may be destroyed."""

    op: str
    device: Device
    workspace_bytes: int
    arguments: dict[str, Any] = field(repr=False)
    # Arguments in host memory, which are on the device only while the op runs.
    on_host: dict[str, Array] = field(repr=False)
    repeatable: bool = False
    freed: bool = False


def prepare(op: str, arguments: tuple[Argument, ...]) -> aclOpExecutor:
    """Phase 1. The arguments come in the op's own order."""
    device = current_device()
    for argument in arguments:
        argument.check_not_null()
    translated = {argument.name.removesuffix("Ref"): argument.translate() for argument in arguments}
    try:
        written, workspace_bytes = dry_run(device.product, op, (), translated)
    except RefusedError:
        raise
    except InputError as error:
        raise RefusedError(str(error), c.ACLNN_ERR_PARAM_INVALID) from error
    except ProgramError as error:
        raise RefusedError(str(error), c.ACLNN_ERR_INNER_TILING_ERROR) from error
    # An empty call returns before any view is gathered.
    if any(tensor.elements for tensor in _tensors(written)):
        for argument in arguments:
            argument.check_storage()
    on_host = {a.name: values for a in arguments if (values := a.host_values()) is not None}
    return aclOpExecutor(op, device, workspace_bytes, translated, on_host)


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return value if isinstance(value, list) else []


def _live(executor: aclOpExecutor | None, status: int) -> aclOpExecutor:
    if executor is None:
        raise RefusedError("the executor is null", status)
    cause = "the executor was freed; to run one twice, call aclSetAclOpExecutorRepeatable first"
    require(not executor.freed, cause, status)
    return executor


def execute(
    workspace: Pointer, size_bytes: int, executor: aclOpExecutor | None, stream: aclrtStream | None
) -> None:
    """Phase 2."""
    executor = _live(executor, c.ACLNN_ERR_PARAM_NULLPTR)
    executor.freed = not executor.repeatable
    if size_bytes > 0 and is_null(workspace):
        executor.freed = True
        raise RefusedError(
            f"the workspace is null, but its size is {size_bytes}", c.ACLNN_ERR_PARAM_NULLPTR
        )
    device = current_device()
    require(executor.device is device, "the executor belongs to another device")
    cause = f"the workspace has {size_bytes} bytes, but the call needs {executor.workspace_bytes}"
    require(size_bytes >= executor.workspace_bytes, cause)
    fault = c.ACLNN_ERR_RUNTIME_ERROR
    check_stream(stream, fault)
    arena = Arena(0)
    if executor.workspace_bytes:
        arena.start = device_bytes("workspace", workspace, executor.workspace_bytes, fault).address
    with ExitStack() as uploads:
        arguments = dict(executor.arguments)
        for name, values in executor.on_host.items():
            arguments[name] = device.upload(values)
            uploads.callback(device.free, arguments[name])
        for name, value in arguments.items():
            for tensor in _tensors(value):
                check_allocated(name, tensor, fault)
        device.call(executor.op, **arguments, workspace=arena.allocate)


@returns_status
def aclSetAclOpExecutorRepeatable(executor: aclOpExecutor | None) -> None:
    """Keep an executor after phase 2, until aclDestroyAclOpExecutor."""
    _live(executor, c.ACLNN_ERR_INNER_NULLPTR).repeatable = True


@returns_status
def aclDestroyAclOpExecutor(executor: aclOpExecutor | None) -> None:
    _live(executor, c.ACLNN_ERR_INNER_NULLPTR).freed = True
