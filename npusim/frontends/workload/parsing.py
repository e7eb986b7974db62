"""From a workload file to a checked `Workload`."""

from collections import Counter
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from npusim.base.errors import InputError, suggest
from npusim.base.files import PathLike
from npusim.base.yamlfile import Document, plain_scalar, read_yaml
from npusim.frontends.workload.declarations import parse_declaration
from npusim.frontends.workload.schema import Step, Workload, leaves, located
from npusim.frontends.workload.yaml_arguments import parse_argument, parse_input
from npusim.kernels.spec import Tiling
from npusim.ops.registry import Op, find_op
from npusim.product.names import CONFIGS

FORMAT_VERSION = 1
DEFAULT_WORKLOAD = CONFIGS / "workloads" / "elementwise.yaml"

_FILE_KEYS = ("version", "tensors", "ops")
_TILING_KEYS = tuple(field.name for field in fields(Tiling))
_STEP_KEYS = ("op", "inputs", "outputs", *_TILING_KEYS)
_STEP_EXAMPLE = "`- {op: aclnnAdd, inputs: [x, y], outputs: [z]}`"


def load_workload(path: PathLike) -> Workload:
    """Read and check a workload. Of its `.npy` files, only the headers are read."""
    document = read_yaml(path)
    data = document.data
    if not isinstance(data, dict):
        raise document.error((), "a workload is a mapping with the keys `tensors` and `ops`")
    document.check_version(FORMAT_VERSION)
    for key in data:
        if key not in _FILE_KEYS:
            raise document.error((key,), f"unknown key '{key}'. {suggest(key, _FILE_KEYS)}")
    if not isinstance(data.get("tensors"), dict):
        example = "`x: {shape: [4, 2], dtype: float16}`"
        raise document.error(("tensors",), f"list the tensors under `tensors`, as in {example}")
    if not isinstance(data.get("ops"), list) or not data["ops"]:
        raise document.error(("ops",), f"list the ops under `ops`, as in {_STEP_EXAMPLE}")
    folder = Path(path).parent
    tensors = {name: parse_declaration(document, name, folder) for name in data["tensors"]}
    known, steps = dict.fromkeys(tensors), []
    for index in range(len(data["ops"])):
        steps.append(_parse_step(document, index, tensors, known))
        known.update(dict.fromkeys(steps[-1].outputs))
    return Workload(document.name, tensors, tuple(steps))


def _parse_step(
    document: Document, index: int, declared: Collection[str], known: Collection[str]
) -> Step:
    def at(*key: str) -> str:
        return document.place(("ops", index, *key))

    entry = document.data["ops"][index]
    if not isinstance(entry, dict) or "op" not in entry:
        raise InputError(f"{at()}: this entry names no `op`; write it as {_STEP_EXAMPLE}")
    with located(at("op")):
        op = find_op(str(entry["op"]))
    parameters = op.signature.parameters
    with located(at("inputs")):
        inputs = _listed(entry.get("inputs"))
        if len(inputs) > len(parameters):
            raise InputError(f"too many inputs; {op.name} takes ({', '.join(parameters)})")
        positional = [
            parse_input(value, parameter, known)
            for value, parameter in zip(inputs, parameters.values(), strict=False)
        ]
    named: dict[str, Any] = {}
    tiling: dict[str, int] = {}
    for key, value in entry.items():
        with located(at(key)):
            if key in _TILING_KEYS:
                choice = plain_scalar(value) if isinstance(value, str) else value
                tiling |= Tiling(**{key: choice}).chosen()
            elif key in parameters:
                named[key] = parse_argument(value, parameters[key], known)
            elif key not in _STEP_KEYS:
                hint = suggest(key, [*parameters, *_STEP_KEYS])
                raise InputError(f"{op.name} has no argument '{key}'. {hint}")
    with located(at("outputs")):
        outputs = _listed(entry.get("outputs"))
        names = _output_names(outputs)
        if any(name in declared for name in names) and "out" not in named:
            named |= _declared_outputs(op, outputs, declared)
    try:
        arguments = op.signature.bind(*positional, **named).arguments
    except TypeError as error:
        raise InputError(f"{at()}: {op.name}({', '.join(parameters)}): {error}") from None
    return Step(op.name, dict(arguments), names, Tiling(**tiling), at())


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _output_names(outputs: list[Any]) -> tuple[str, ...]:
    names = tuple(leaves(outputs))
    counts = Counter(map(repr, names))
    for name in names:
        if not isinstance(name, str) or not name:
            raise InputError(f"{name!r} is not a name; write `outputs: [y]`")
        if counts[repr(name)] > 1:
            raise InputError(f"the output '{name}' is named twice; give each its own name")
    return names


def _declared_outputs(op: Op, outputs: list[Any], declared: Collection[str]) -> dict[str, Any]:
    """The `out` argument. An in-place op has none, and what it wrote is checked once it has run."""
    if "out" not in op.signature.parameters:
        return {}
    for name in leaves(outputs):
        if name not in declared:
            raise InputError(f"'{name}' is not in `tensors`; declare all outputs of an op, or none")
    out = outputs[0] if len(outputs) == 1 else outputs
    return {"out": parse_input(out, op.signature.parameters["out"], declared)}
