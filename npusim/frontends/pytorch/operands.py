"""The arguments of one aten call, sorted out by its schema."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch

from npusim.frontends.pytorch.tensor_storage import block_of, card_at, common_device, mixing

# Arguments that the device, too, takes from the host.
_HOST_ARGUMENTS = {"indices", "lengths", "batch_sizes", "input_lengths", "target_lengths"}
_OVERWRITING = {"copy_", "fill_", "zero_", "random_", "uniform_", "normal_", "bernoulli_"}


class Signature(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    written: frozenset[str]
    # The written parameters whose old values do not matter, and those of them that are `out=`.
    unread: frozenset[str]
    outs: tuple[str, ...]
    pointwise: bool
    random: bool


@cache
def signature_of(op: Any) -> Signature:
    schema = op._schema
    name = schema.name.partition("::")[2]
    written = {a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write}
    if name == "native_batch_norm":
        # Its schema does not mark these as written.
        written |= {"running_mean", "running_var"}
    outs = tuple(a.name for a in schema.arguments if a.is_out)
    return Signature(
        schema.name.replace("::", "."),
        tuple(a.name for a in schema.arguments),
        frozenset(written),
        frozenset(("self",) if name in _OVERWRITING else outs),
        outs,
        torch.Tag.pointwise in op.tags,
        torch.Tag.nondeterministic_seeded in op.tags and "attention" not in name,
    )


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`value`, with `function` applied to all that is not a list, a tuple or a dict."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([mapped(function, item) for item in value])
    if kind is dict:
        return {key: mapped(function, item) for key, item in value.items()}
    return function(value)


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    is_list = isinstance(value, (list, tuple))
    return [tensor for item in value for tensor in tensors_in(item)] if is_list else []


def needs_grad(value: Any) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors_in(value))


class Operands:
    """Refuses a mix of devices."""

    def __init__(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.op, self.args, self.kwargs = op, args, kwargs
        self.signature = signature = signature_of(op)
        self.read: list[torch.Tensor] = []
        self.written: list[torch.Tensor] = []
        self.on_host: list[torch.Tensor] = []
        for name, value in (*zip(signature.parameters, args, strict=False), *kwargs.items()):
            for tensor in tensors_in(value):
                if tensor.is_cpu or tensor.is_meta:
                    self._admit(name, tensor)
                    continue
                if name in signature.written:
                    self.written.append(tensor)
                if name not in signature.unread:
                    self.read.append(tensor)
        blocks = [block_of(tensor) for tensor in self.read + self.written]
        self.device = common_device(blocks) if blocks else card_at(kwargs.get("device"))

    def _admit(self, name: str, tensor: torch.Tensor) -> None:
        scalar = tensor.ndim == 0 and name not in self.signature.written
        listed = name in _HOST_ARGUMENTS and self.signature.name != "aten.embedding"
        # A list op then runs tensor by tensor, where each pair is checked.
        listed |= self.signature.name.startswith("aten._foreach_")
        if not tensor.is_cpu or not (scalar or listed):
            places = [t.device for t in tensors_in(self.args) if t.device.type == "npu"]
            where = f" (argument '{name}' of {self.signature.name})"
            raise mixing(places[0] if places else "npu", tensor.device, where)
        self.on_host.append(tensor)
