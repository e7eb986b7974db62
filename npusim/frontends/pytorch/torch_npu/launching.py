"""From the call of an `npu_*` function to that of its op, and back."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from npusim.base.errors import NoDataError, NpusimError
from npusim.frontends.capturing import recorded
from npusim.frontends.pytorch import known
from npusim.frontends.pytorch.labels import call
from npusim.frontends.pytorch.operands import mapped, tensors_in
from npusim.frontends.pytorch.tensor_storage import (
    block_of,
    common_device,
    describe,
    from_descriptor,
    host_view,
    torch_error,
)
from npusim.frontends.pytorch.torch_npu.casts import format_name
from npusim.frontends.pytorch.torch_npu.formats import get_npu_format
from npusim.frontends.valueless import with_values
from npusim.ops.registry import find_op

_FRACTAL_NZ = 29
_LISTS = Sequence[int], Sequence[int] | None
_SEEDS = ("seed", "offset")
# Equal groups stand for these where a timing-only run does not know them.
_GROUPS = ("group_list", "group_index")


@recorded
def launch(op: str, /, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """An argument that is None takes its default. A result written in place is its argument."""
    try:
        found = find_op(op)
        parameters, given = found.signature.parameters, found.bind(*args, **kwargs)
        for name in [
            n
            for n, v in given.items()
            if v is None and parameters[n].default is not parameters[n].empty
        ]:
            del given[name]
        for name, value in given.items():
            if name.endswith(("dtype", "dst_type")):
                given[name] = format_name(value)
            elif (
                isinstance(value, Tensor) and parameters[name].annotation is int and name in _SEEDS
            ):
                given[name] = int(value)
            elif isinstance(value, Tensor) and parameters[name].annotation in _LISTS:
                given[name] = _listed(op, name, value, given)
            elif isinstance(value, list | tuple) and parameters[name].annotation in _LISTS:
                given[name] = list(map(operator.index, value))
        tensors = tensors_in(list(given.values()))
        if any(tensor.device.type != "npu" for tensor in tensors):
            raise RuntimeError(
                f"{found.npu or op} takes tensors on the npu device; move them with .npu()"
            )
        weights = tensors_in(given.get("weight", given.get("x2")))
        if "weight_nz" in parameters and any(get_npu_format(t) == _FRACTAL_NZ for t in weights):
            given["weight_nz"] = True
        device = common_device([block_of(tensor) for tensor in tensors])
        written = call(device, op, **mapped(_lowered, given))
        made = {view: from_descriptor(device, view) for view in device.last_call.outputs}
        written = with_values(device, written)
    except NpusimError as error:
        raise torch_error(error) from None
    results = []
    for view in [written] if hasattr(written, "address") else written:
        if view not in made:
            made[view] = next(tensor for tensor in tensors if _lowered(tensor) == view)
            block_of(made[view]).known = False
            torch.autograd.graph.increment_version(made[view])
        results.append(made[view])
    return tuple(results)


def _lowered(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    is_coded = value.dtype in (torch.float8_e8m0fnu, torch.float4_e2m1fn_x2)
    return describe(value.view(torch.uint8) if is_coded else value)


def _listed(op: str, name: str, tensor: Tensor, given: dict[str, Any]) -> list[int]:
    """The kernel reads these on the device, so no copy to the host is timed."""
    if tensor.is_floating_point():
        raise RuntimeError(f"{name} is {tensor.dtype}; use an integer dtype")
    if tensor.is_cpu:
        return tensor.flatten().tolist()
    if not block_of(tensor).device.timing_only or known.is_known(tensor):
        return host_view(tensor).flatten().tolist()
    if name not in _GROUPS:
        raise NoDataError(f"{op} needs the values of {name}, which a timing-only run does not hold")
    # Where the list's length gives the result's shape, it must be spelled out.
    is_inner = given.get("group_type") == 2 or op == "aclnnGroupedMatmulAdd"
    if not (is_inner or op == "aclnnGroupedDynamicMxQuant"):
        return []
    rows, groups = len(tensors_in(given["weight" if is_inner else "x"])[0]), len(tensor)
    ends = torch.arange(groups + 1, device="cpu") * rows // groups
    return (ends.diff() if given.get("group_list_type") else ends[1:]).tolist()
