"""Ops whose values come from PyTorch on the CPU, timed by their kernel or by a stand-in."""

from contextlib import nullcontext, suppress
from functools import cache
from typing import Any

import torch

from npusim.base.errors import NoDataError, RefusedError, UnsupportedError
from npusim.base.tensor import row_major
from npusim.device import Device
from npusim.frontends.capturing import check_wait
from npusim.frontends.pytorch import known, randomness, stand_ins, switches
from npusim.frontends.pytorch.kernel_classes import class_of
from npusim.frontends.pytorch.labels import call
from npusim.frontends.pytorch.metadata import resize
from npusim.frontends.pytorch.operands import Operands, mapped, tensors_in
from npusim.frontends.pytorch.tensor_storage import allocate, describe, host_view, lacking
from npusim.frontends.pytorch.translation import aten, find_overload, other_forms
from npusim.ops.registry import Op, all_ops

_CPU, _META = torch.device("cpu"), torch.device("meta")
_ROUNDED_ON_THE_WAY = ("conv", "grid_sampler", "binary_cross_entropy", "nll_loss")


def run(operands: Operands) -> Any:
    device = operands.device
    if _deciding(operands):
        check_wait(f"{operands.signature.name}, whose result the host must read,")
    if not device.timing_only:
        result = _with_values(operands)
    elif known.is_known(*operands.read) and _needs_values(operands.op):
        result = _with_values(operands)
        for tensor in operands.written + tensors_in(result):
            known.mark(tensor, known.can_keep(tensor), *operands.read)
    else:
        result = _shapes_only(operands)
        follow(operands, result)
    if not _time_by_model(operands, result):
        outputs = {id(t): t for t in operands.written + tensors_in(result) if not t.is_cpu}
        name, kernel_class = operands.signature.name, class_of(operands.op)
        time(device, name, operands.read, [*outputs.values()], kernel_class)
    stand_ins.report(*_deciding(operands))
    return result


@cache
def _timing_only_ops() -> dict[Any, Op]:
    named = {find_overload(n): op for op in all_ops().values() if op.results for n in op.aten}
    return {form: op for overload, op in named.items() for form in other_forms(overload)} | named


def _time_by_model(operands: Operands, result: Any) -> bool:
    """Time this aten op with the npusim op that models it. False if none does, or it refuses."""
    op = _timing_only_ops().get(operands.op)
    if op is None or operands.on_host:
        return False
    given = dict(zip(operands.signature.parameters, operands.args, strict=False)) | operands.kwargs
    # A call's own `source` is the line that made it.
    given |= {"src": given.pop("source")} if "source" in given else {}
    results = result if isinstance(result, tuple) else (result,)
    wanted = given.get("output_mask") or [True] * len(results)
    given |= {n: r if w else None for n, r, w in zip(op.results, results, wanted, strict=False)}
    given["hf32"] = switches.settings.conv_hf32
    arguments = {name: value for name, value in given.items() if name in op.signature.parameters}
    lowered = mapped(lambda t: describe(t) if torch.is_tensor(t) else t, arguments)
    try:
        call(operands.device, op.name, **lowered)
    except UnsupportedError:
        raise
    except RefusedError:
        return False
    return True


def time(
    device: Device,
    name: str,
    inputs: list[torch.Tensor],
    outputs: list[torch.Tensor],
    kernel_class: str = "",
) -> None:
    read, written = ([describe(t) for t in tensors] for tensors in (inputs, outputs))
    if kernel_class:
        # The stand-in may not take these shapes or dtypes, though the op does.
        with suppress(RefusedError):
            call(device, "Generic", read, written, name, kernel_class)
            return
    call(device, "Generic", read, written, name)


def follow(operands: Operands, result: Any) -> None:
    """After an op of a timing-only run, compute its values if `known` says to keep them."""
    results = tensors_in(result)
    outputs = operands.written + results
    # A comparison sees the stand-ins that a read of its operands would give.
    is_test = operands.signature.pointwise and all(map(known.is_index, outputs))
    keep = (
        (stand_ins.can_replace if is_test else known.is_known)(*operands.read)
        and all(map(known.can_keep, outputs))
        and (not operands.signature.random or all(map(known.is_index, outputs)))
    )
    if keep:
        values, _ = _elsewhere(operands, _CPU)
        for tensor, value in zip(results, tensors_in(values), strict=True):
            if not any(tensor is written for written in operands.written):
                host_view(tensor).copy_(value)
    for tensor in outputs:
        known.mark(tensor, keep, *operands.read)
    if not keep:
        stand_ins.supply(operands, outputs)


@cache
def _needs_values(op: Any) -> bool:
    return bool({torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(op.tags))


def _deciding(operands: Operands) -> list[torch.Tensor]:
    """The operands whose values decide a shape, or a result that goes to the host."""
    if operands.op is aten.index.Tensor:
        indices = tensors_in(operands.args[1])
        return [t for t in indices if t.dtype in (torch.bool, torch.uint8) and not t.is_cpu]
    if operands.op is aten.masked_select.default:
        return [operands.args[1]]
    return operands.read if _needs_values(operands.op) else []


def _histc(x: torch.Tensor, *bins: Any, out: torch.Tensor | None = None) -> Any:
    """The device counts integers too, which the CPU's kernel does not."""
    counts = aten.histc(x if x.is_floating_point() else x.double(), *bins).to(x.dtype)
    return counts if out is None else out.resize_(counts.shape).copy_(counts)


def _with_values(operands: Operands) -> Any:
    return _brought_back(operands, *_elsewhere(operands, _CPU))


def _shapes_only(operands: Operands) -> Any:
    try:
        shapes, views = _elsewhere(operands, _META)
    except (RuntimeError, NotImplementedError) as error:
        if not (_needs_values(operands.op) or isinstance(error, NotImplementedError)):
            raise
        if stand_ins.can_replace(*_deciding(operands) or operands.read):
            return _with_values(operands)
        raise NoDataError(
            f"{operands.signature.name} needs the values of its inputs, which a timing-only run "
            "does not hold. Run without --timing-only"
        ) from None
    return _brought_back(operands, shapes, views)


def _elsewhere(operands: Operands, place: torch.device) -> tuple[Any, dict[int, torch.Tensor]]:
    """Run the op on the CPU or on `meta`. Also gives what stood in for each npu tensor, by id."""
    views: dict[int, torch.Tensor] = {}
    outs = {id(t) for name in operands.signature.outs for t in tensors_in(operands.kwargs[name])}
    # Of an indexed tensor only the shape matters, but of its masks the values do.
    deciding = _deciding(operands) if operands.op is aten.index.Tensor else []
    masks = {id(mask) for mask in deciding if stand_ins.can_replace(mask)}

    def moved(value: Any) -> Any:
        if isinstance(value, torch.device) and value.type == "npu":
            return place
        if not isinstance(value, torch.Tensor) or value.device.type != "npu":
            return value
        if id(value) not in views:
            if place is _META and id(value) not in masks:
                view = torch.empty_strided(
                    value.shape, value.stride(), dtype=value.dtype, device=place
                )
            elif id(value) in outs:
                # The op may resize it, which a view of device memory does not allow.
                view = host_view(value).clone()
            else:
                is_written = any(value is tensor for tensor in operands.written)
                view = host_view(value) if is_written else stand_ins.values_of(value)
            views[id(value)] = view
        return views[id(value)]

    args, kwargs = mapped(moved, (operands.args, operands.kwargs))
    draws = operands.signature.random and place is _CPU
    with randomness.device_stream() if draws else nullcontext(), torch._C._DisableAutocast():
        result = _evaluated(operands, _numbers_as_tensors(operands.op, args), kwargs)
    for tensor in operands.written:
        if id(tensor) in outs:
            view = views[id(tensor)]
            if view.shape != tensor.shape:
                resize(tensor, view.shape)
            if place is _CPU:
                host_view(tensor).copy_(view)
    return result, views


def _evaluated(operands: Operands, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The device works on 16-bit floats in float32, where the CPU may do worse, or not at all."""
    if operands.signature.name == "aten.histc":
        return _histc(*args, **kwargs)
    if "target" in operands.signature.parameters and "loss" in operands.signature.name:
        # The device also takes classes as int32.
        args = [t.long() if torch.is_tensor(t) and t.dtype is torch.int32 else t for t in args]
    dtypes = {t.dtype for t in operands.read if t.is_floating_point()}
    if operands.written or dtypes not in ({torch.float16}, {torch.bfloat16}):
        return operands.op(*args, **kwargs)
    if not any(part in operands.signature.name for part in _ROUNDED_ON_THE_WAY):
        with suppress(NotImplementedError):
            return operands.op(*args, **kwargs)

    def cast(old: torch.dtype, new: torch.dtype, values: Any) -> Any:
        return mapped(lambda t: t.to(new) if torch.is_tensor(t) and t.dtype is old else t, values)

    (narrow,) = dtypes
    args, kwargs = cast(narrow, torch.float32, (args, kwargs))
    return cast(torch.float32, narrow, operands.op(*args, **kwargs))


@cache
def _strict_positions(op: Any) -> tuple[int, ...]:
    if torch._C._should_allow_numbers_as_tensors(op._schema.name.partition("::")[2]):
        return ()
    return tuple(n for n, a in enumerate(op._schema.arguments) if str(a.type) == "Tensor")


def _numbers_as_tensors(op: Any, args: tuple[Any, ...]) -> list[Any]:
    """PyTorch hands over the scalars that it wrapped as numbers, yet few ops take them back."""
    given = list(args)
    for position in _strict_positions(op):
        if position < len(args) and isinstance(number := args[position], int | float | complex):
            dtype = torch.result_type(tensors_in(args)[-1], number)
            given[position] = torch.tensor(number, dtype=dtype, device=_CPU)
    return given


def _brought_back(operands: Operands, result: Any, views: dict[int, torch.Tensor]) -> Any:
    originals = {id(views[id(tensor)]): tensor for tensor in operands.written}

    def back(value: Any) -> Any:
        if id(value) in originals:
            return originals[id(value)]
        return _placed_on(operands.device, value) if isinstance(value, torch.Tensor) else value

    return mapped(back, result)


def _placed_on(device: Device, value: torch.Tensor) -> torch.Tensor:
    """A contiguous npu tensor like a CPU or meta one, made in no simulated time."""
    if value.layout is not torch.strided:
        raise lacking("sparse tensors")
    if value.is_quantized:
        raise lacking("tensors with a quantizer")
    tensor = allocate(device, value.dtype, value.shape, row_major(tuple(value.shape)))
    if not value.is_meta:
        host_view(tensor).copy_(value)
    return tensor
