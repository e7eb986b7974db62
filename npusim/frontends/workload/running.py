"""Running a parsed workload on a device."""

from collections.abc import Callable
from typing import Any

from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.device import Device
from npusim.frontends.valueless import with_values
from npusim.frontends.workload.filling import place_tensor
from npusim.frontends.workload.schema import Name, Step, Workload, leaves, located


def run_workload(
    workload: Workload,
    device: Device,
    *,
    warm: bool = False,
    on_step: Callable[[int, Step], None] | None = None,
) -> dict[str, Tensor]:
    """Run every op, and give the tensors that they wrote, by name.

    With `warm`, the inputs start in L2. `on_step` is told of each op before it runs.
    """
    tensors: dict[str, Tensor] = {}
    for name, declaration in workload.tensors.items():
        with located(declaration.place):
            tensors[name] = place_tensor(device, name, declaration)
    for name in _declared_inputs(workload) if warm else ():
        device.warm(tensors[name])
    written: dict[str, Tensor] = {}
    for index, step in enumerate(workload.steps):
        if on_step:
            on_step(index, step)
        with located(step.place):
            arguments = {key: _resolve(value, tensors) for key, value in step.arguments.items()}
            result = device.call(step.op, tiling=step.tiling, source=step.place, **arguments)
            result = with_values(device, result)
            for name, tensor in _named_results(result, step, index, tensors):
                if name in workload.tensors and tensors[name] != tensor:
                    raise InputError(f"{step.op} cannot write into '{name}'; use a new name")
                _rebind(device, tensors, name, tensor)
                written[name] = tensor
    return written


def _declared_inputs(workload: Workload) -> list[str]:
    read = {
        item.text
        for step in workload.steps
        for item in leaves([value for key, value in step.arguments.items() if key != "out"])
        if isinstance(item, Name)
    }
    return [name for name in workload.tensors if name in read]


def _resolve(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, list):
        return [_resolve(item, tensors) for item in value]
    return tensors[value.text] if isinstance(value, Name) else value


def _named_results(
    result: Any, step: Step, index: int, tensors: dict[str, Tensor]
) -> list[tuple[str, Tensor]]:
    results = [item for item in leaves(result) if isinstance(item, Tensor)]
    if step.outputs and len(step.outputs) != len(results):
        raise InputError(
            f"`outputs` names {len(step.outputs)}, but {step.op} writes {len(results)}; "
            "give one name for each tensor"
        )
    given = leaves(list(step.arguments.values()))
    operands = {tensors[item.text]: item.text for item in given if isinstance(item, Name)}
    pairs = [(operands[tensor], tensor) for tensor in results if tensor in operands]
    if step.outputs:
        return [*pairs, *zip(step.outputs, results, strict=True)]
    unnamed = ((n, tensor) for n, tensor in enumerate(results) if tensor not in operands)
    return [*pairs, *((_unused(f"op{index}_out{n}", tensors), tensor) for n, tensor in unnamed)]


def _unused(name: str, tensors: dict[str, Tensor]) -> str:
    return _unused(f"{name}_", tensors) if name in tensors else name


def _rebind(device: Device, tensors: dict[str, Tensor], name: str, tensor: Tensor) -> None:
    """A name that is used again lets go of its old tensor, so a long chain does not fill HBM."""
    old, tensors[name] = tensors.get(name, tensor), tensor
    if old.origin != tensor.origin and all(t.origin != old.origin for t in tensors.values()):
        device.free(old)
