"""Values for what a timing-only run does not compute, chosen to keep a script on its usual path.

They enter where activations turn into indices or flags. From there `known` follows them like any
other index, so a length limit still ends a loop, and the counts of experts add up.
"""

from typing import Any

import torch

from npusim.frontends import stand_in_reads
from npusim.frontends.pytorch import known
from npusim.frontends.pytorch.operands import Operands
from npusim.frontends.pytorch.tensor_storage import block_of, host_view
from npusim.frontends.pytorch.wrapping import wrap

# Special tokens lie at the ends of a vocabulary. Beam search joins several vocabularies in one
# axis, so this is far from every simple fraction.
_FIRST_CHOICE = 0.382
_CHOOSING_ONE = {"argmax", "argmin", "max", "min", "kthvalue", "median", "mode"}
_CHOOSING_MANY = {"topk", "sort", "multinomial"}
# Scripts use these to look for faults, and none is found.
_CHECKS = {"all": True, "any": False}


def install() -> None:
    wrap(torch, "_is_all_true", _validated)


def _validated(original: Any, flags: torch.Tensor) -> Any:
    """`torch.distributions` checks its arguments with this, and stand-ins do not sum to 1."""
    result = original(flags)
    if result.device.type == "npu" and block_of(result).stand_in:
        _write(result, True)
    return result


def values_of(tensor: torch.Tensor) -> torch.Tensor:
    """A CPU tensor to read. Unknown floats are 1, unless they are many, and all else is 0."""
    if not block_of(tensor).device.timing_only or known.is_known(tensor):
        return host_view(tensor)
    value = int(not known.is_index(tensor) and not known.is_weight_sized(tensor))
    return torch.full((), value, dtype=tensor.dtype, device="cpu").expand(tensor.shape)


def can_replace(*tensors: torch.Tensor) -> bool:
    """Whether an op may compute with these. No one value would do for unknown indices."""
    return all(
        stand_in_reads.are_allowed(block_of(tensor).device) and not known.is_index(tensor)
        for tensor in tensors
        if not known.is_known(tensor)
    )


def report(*tensors: torch.Tensor) -> None:
    """Call it after the call that read these, which a script can then branch on."""
    for tensor in tensors:
        device = block_of(tensor).device
        if stand_in_reads.are_allowed(device) and not known.is_exact(tensor):
            stand_in_reads.record(device, str(tensor.dtype).removeprefix("torch."))
            return


def supply(operands: Operands, outputs: list[torch.Tensor]) -> None:
    """Give values to the outputs of an op that chooses or checks, whose input is unknown."""
    if not (outputs and stand_in_reads.are_allowed(operands.device)):
        return
    name, last = operands.signature.name.removeprefix("aten."), outputs[-1]
    if name in _CHECKS:
        _write(last, _CHECKS[name])
    elif name == "_amp_foreach_non_finite_check_and_unscale_":
        _write(operands.args[1], 0)
    elif (name in _CHOOSING_ONE or name in _CHOOSING_MANY) and last.dtype is torch.int64:
        # Without an axis, these give a value and not its index.
        if name in ("max", "min", "median") and last is outputs[0]:
            return
        if last.numel() and known.can_keep(last):
            _write(last, _choices(name, operands, last))
        if name == "topk":
            # Beam search goes on from the scores.
            _write(outputs[0], 1)


def _write(tensor: torch.Tensor, values: Any) -> None:
    if known.can_keep(tensor):
        host_view(tensor)[...] = values
        block = block_of(tensor)
        block.known = block.stand_in = True


def _choices(name: str, operands: Operands, indices: torch.Tensor) -> Any:
    """Each row goes on from where the last one stopped, so all are chosen equally often."""
    given = dict(zip(operands.signature.parameters, operands.args, strict=False)) | operands.kwargs
    scores = given["self"]
    dim: Any = given.get("dim", None if name.startswith("arg") else -1)
    length = scores.numel() if dim is None or not scores.ndim else scores.shape[dim]
    turns = torch.arange(indices.numel(), device="cpu")
    if name == "sort":
        turns += turns // length
    chosen = (turns + int(_FIRST_CHOICE * length)) % length
    if name in _CHOOSING_ONE:
        return chosen.view(indices.shape)
    return chosen.view(indices.movedim(dim, -1).shape).movedim(-1, dim)
