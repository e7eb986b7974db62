"""The two phases of a call: check it and size its workspace, then run it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from npusim.base.errors import InputError, ProgramError, RefusedError, require
from npusim.base.host import require_memory
from npusim.base.tensor import Tensor
from npusim.device import Device, current_device
from npusim.frontends.acl import adapters, cube_adapters, fused_adapters, queues  # noqa: F401
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl.adapting import ADAPTERS, Stage, call_by_name
from npusim.frontends.acl.descriptor_arguments import Argument, HostTensor
from npusim.frontends.acl.host_values import NOTE
from npusim.frontends.acl.pointers import Pointer, check_allocated, device_bytes, is_null
from npusim.frontends.acl.signatures import UNUSED, Function
from npusim.frontends.acl.state import returns_status
from npusim.frontends.acl.torch_formulas import HOST_VALUES
from npusim.ops.call_plan import Plan
from npusim.ops.dry_run import Arena
from npusim.ops.fused.hosted import Hosted
from npusim.ops.registry import find_op

__all__ = ["aclDestroyAclOpExecutor", "aclOpExecutor", "aclSetAclOpExecutorRepeatable"]

_PRIVATE_FORMATS = {
    c.ACL_FORMAT_NC1HWC0,
    c.ACL_FORMAT_FRACTAL_Z,
    c.ACL_FORMAT_NC1HWC0_C04,
    c.ACL_FORMAT_FRACTAL_NZ,
    c.ACL_FORMAT_NDC1HWC0,
    c.ACL_FRACTAL_Z_3D,
    *range(c.ACL_FORMAT_FRACTAL_NZ_C0_16, c.ACL_FORMAT_FRACTAL_NZ_C0_8 + 1),
}
_CHANNELS_LAST = {c.ACL_FORMAT_NHWC, c.ACL_FORMAT_NDHWC, c.ACL_FORMAT_HWCN}
_ON_IMAGES = "Convolution|Pool|Upsample|GridSampler|BatchNorm|GroupNorm"
# The host code of the first three only logs a format.
_ANY_FORMAT = ("Add", "Adds", "PowTensorScalar", "NpuFormatCast")
# Above every real address, so that nothing in phase 1 aliases an operand.
_TRIAL_OUTPUTS, _TRIAL_WORKSPACE = 1 << 60, 1 << 61


@dataclass(eq=False)
class aclOpExecutor:
    """A checked call. It keeps addresses, not descriptors, so these may be destroyed."""

    function: Function = field(repr=False)
    device: Device
    workspace_bytes: int
    arguments: dict[str, Any] = field(repr=False)
    # Arguments in host memory, which are on the device only while the op runs.
    on_host: dict[str, HostTensor] = field(repr=False)
    repeatable: bool = False
    freed: bool = False


def prepare(function: Function, given: Sequence[Any]) -> aclOpExecutor:
    """Phase 1."""
    device = current_device()
    every = [Argument(*pair) for pair in zip(function.parameters, given, strict=True)]
    for argument in every:
        argument.check_not_null()
    for argument in every:
        argument.check_modelled()
    used = [argument for argument in every if argument.parameter.key != UNUSED]
    translated = _translated(function, used)
    workspace = Arena(_TRIAL_WORKSPACE)
    plan = Plan(device.product, Arena(_TRIAL_OUTPUTS).allocate, workspace.allocate)
    with _refusing(c.ACLNN_ERR_PARAM_INVALID, c.ACLNN_ERR_INNER_TILING_ERROR):
        adapted = _adapted(function, translated, Stage(workspace, None))
        written = find_op(adapted["op"]).planner(plan, **_own_arguments(adapted))
        if not device.timing_only and adapted["host_values"]:
            # A trial on zeros checks the arguments that the op does not see.
            adapted["host_values"].compute(adapted, _zeros, c.ACLNN_ERR_PARAM_INVALID)
        elif not device.timing_only:
            cause = "npusim gives this call's time, but not its values; run with timing only"
            require(plan.values == "schedule" or (isinstance(written, Hosted) and written), cause)
    # An empty call returns before any view is gathered.
    if any(tensor.elements for tensor in _tensors(written)):
        for argument in used:
            argument.check_storage()
    on_host = {a.parameter.key: tensor for a in used if (tensor := a.host_tensor())}
    return aclOpExecutor(function, device, workspace.used_bytes, translated, on_host)


def _translated(function: Function, arguments: list[Argument]) -> dict[str, Any]:
    refused = _PRIVATE_FORMATS | (_CHANNELS_LAST if re.search(_ON_IMAGES, function.op) else set())
    if function.name.removeprefix("aclnn").removeprefix("Inplace") in _ANY_FORMAT:
        refused = set()
    uses = Counter(argument.parameter.key for argument in arguments)
    translated: dict[str, Any] = {key: [] for key in uses}
    for argument in arguments:
        argument.check_format(refused)
        translated[argument.parameter.key].append(argument.translate())
    described = {k: v for argument in reversed(arguments) for k, v in argument.described().items()}
    return described | {k: values if uses[k] > 1 else values[0] for k, values in translated.items()}


def _adapted(function: Function, arguments: dict[str, Any], stage: Stage) -> dict[str, Any]:
    given = {
        "op": function.op,
        "host_values": HOST_VALUES.get(function.op),
        "product": current_device().product,
        "stage": stage,
        # A function that works in place may call an op that does not.
        "out": arguments.get("self") if "Inplace" in function.name else None,
        **arguments,
    }
    adapter = ADAPTERS.get(function.name) or ADAPTERS.get(function.op)
    return given | call_by_name(adapter, given) if adapter else given


def _own_arguments(adapted: dict[str, Any]) -> dict[str, Any]:
    names = find_op(adapted["op"]).signature.parameters
    return {name: adapted[name] for name in names if adapted.get(name) is not None}


def _zeros(tensor: Tensor) -> Any:
    require_memory(tensor.size_bytes, "a tensor of a full run")
    return np.zeros(tensor.shape, tensor.dtype.numpy)


@contextmanager
def _refusing(input_status: int, program_status: int) -> Iterator[None]:
    try:
        yield
    except RefusedError:
        raise
    except InputError as error:
        raise RefusedError(str(error), input_status) from error
    except ProgramError as error:
        raise RefusedError(str(error), program_status) from error


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [t for item in value for t in _tensors(item)] if type(value) in (list, tuple) else []


def _live(executor: aclOpExecutor | None, status: int) -> aclOpExecutor:
    if executor is None:
        raise RefusedError("the executor is null", status)
    cause = "the executor was freed; to run one twice, call aclSetAclOpExecutorRepeatable first"
    require(isinstance(executor, aclOpExecutor) and not executor.freed, cause, status)
    return executor


def execute(
    workspace: Pointer,
    size_bytes: int,
    executor: aclOpExecutor | None,
    stream: queues.aclrtStream | None,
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
    stream = queues.live_stream(stream, fault)
    arena = Arena(0)
    if executor.workspace_bytes:
        arena.start = device_bytes("workspace", workspace, executor.workspace_bytes, fault).address
    arguments = {k: v for k, v in executor.arguments.items() if k not in executor.on_host}
    for name, value in arguments.items():
        for tensor in _tensors(value):
            check_allocated(name, tensor, fault)
    with device.lock, _refusing(fault, fault), ExitStack() as uploads:
        for name, on_host in executor.on_host.items():
            arguments[name] = device.upload(on_host.read())
            uploads.callback(device.free, arguments[name])
        stage = Stage(arena, None if device.timing_only else device)
        _run(device, stream, _adapted(executor.function, arguments, stage), arena)


def _run(
    device: Device, stream: queues.aclrtStream, adapted: dict[str, Any], workspace: Arena
) -> None:
    host_values, filled = adapted["host_values"], []
    if host_values and not device.timing_only:
        filled = host_values.compute(adapted, device.read, c.ACLNN_ERR_RUNTIME_ERROR)
    own = _own_arguments(adapted)
    written = queues.submit(stream, adapted["op"], **own, workspace=workspace.allocate)
    call, is_hosted = device.last_call, isinstance(written, Hosted) and not device.timing_only
    if is_hosted:
        try:
            written.supply(device.memory.array)
        except RefusedError as error:
            raise RefusedError(error.args[0], c.ACLNN_ERR_RUNTIME_ERROR) from None
    for tensor, values in filled:
        # Not by `write`, as the kernels have left in L2 what they would on a chip.
        device.memory.array(tensor)[...] = values
    if filled or is_hosted:
        note = NOTE.format("PyTorch" if filled else "NumPy")
        device.trace.calls[-1] = replace(call, values="host", notes=(*call.notes, note))
    # An op that takes no place for its results has made its own.
    for tensor in call.outputs:
        device.free(tensor)


@returns_status
def aclSetAclOpExecutorRepeatable(executor: aclOpExecutor | None) -> None:
    """Keep an executor after phase 2, until aclDestroyAclOpExecutor."""
    _live(executor, c.ACLNN_ERR_INNER_NULLPTR).repeatable = True


@returns_status
def aclDestroyAclOpExecutor(executor: aclOpExecutor | None) -> None:
    _live(executor, c.ACLNN_ERR_INNER_NULLPTR).freed = True
