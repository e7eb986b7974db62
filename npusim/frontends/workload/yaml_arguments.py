"""From YAML values to an op's arguments, checked against the op's own annotations."""

import types
import typing
from collections.abc import Collection, Sequence
from inspect import Parameter
from typing import Any

from npusim.base.dtypes import DType, dtype_of
from npusim.base.errors import InputError, suggest
from npusim.base.tensor import Number, Scalar, Tensor
from npusim.frontends.workload.numbers import parse_number, typed_array
from npusim.frontends.workload.schema import Name, leaves

_WORDS = {
    Tensor: "a tensor's name",
    **dict.fromkeys((Scalar, float, complex), "a number"),
    int: "a whole number",
    bool: "true or false",
    str: "text",
    DType: "a dtype",
}


def parse_input(value: Any, parameter: Parameter, known: Collection[str]) -> Any:
    """An entry of `inputs`, where all text names a tensor."""
    for item in leaves(value):
        if isinstance(item, str) and item not in known:
            raise _unknown_tensor(item, known)
    return parse_argument(value, parameter, known)


def parse_argument(value: Any, parameter: Parameter, known: Collection[str]) -> Any:
    kinds = _alternatives(parameter.annotation)
    anything = any(kind in (Any, object, Parameter.empty) for kind in kinds)
    lists = [kind for kind in kinds if typing.get_origin(kind) in (list, tuple, Sequence)]

    def takes(*options: type) -> bool:
        return anything or any(option in kinds for option in options)

    match value:
        case None if takes(types.NoneType):
            return None
        case list() if lists or anything:
            item = typing.get_args(lists[0])[0] if lists else Any
            return [
                parse_argument(each, parameter.replace(annotation=item), known) for each in value
            ]
        case dict() if takes(Scalar):
            return _typed_scalar(value)
        case str() if takes(Tensor) and value in known:
            return Name(value)
        case str() if DType in kinds:
            return dtype_of(value)
        case str() if str in kinds:
            return value
        case str() if (number := parse_number(value)) is not None:
            return parse_argument(number, parameter, known)
        case str() if anything:
            return value
        case str() if Tensor in kinds:
            raise _unknown_tensor(value, known)
        case bool() if takes(bool):
            return value
        case int() if takes(int, float, complex, Scalar):
            return value
        case float() if takes(float, complex, Scalar):
            return value
        case complex() if takes(complex, Scalar):
            return value
    raise InputError(f"'{parameter.name}' takes {_describe(parameter.annotation)}, not {value!r}")


def _alternatives(annotation: Any) -> list[Any]:
    origin = typing.get_origin(annotation)
    if origin in (typing.Union, types.UnionType):
        return [kind for part in typing.get_args(annotation) for kind in _alternatives(part)]
    if origin is typing.Literal:
        return [type(choice) for choice in typing.get_args(annotation)]
    return [Any if isinstance(annotation, str) else annotation]


def _describe(annotation: Any) -> str:
    kinds = _alternatives(annotation)
    if Scalar in kinds or float in kinds:
        kinds = [kind for kind in kinds if kind not in (bool, int)]
    words = [
        f"a list, each item {_describe(items[0])}"
        if (items := typing.get_args(kind))
        else _WORDS.get(kind)
        for kind in kinds
    ]
    return " or ".join(dict.fromkeys(word for word in words if word))


def _typed_scalar(entry: dict[str, Any]) -> Scalar:
    if entry.keys() != {"value", "dtype"} or isinstance(entry["value"], list):
        raise InputError("write a scalar with a dtype as {value: 1.5, dtype: float32}")
    dtype = dtype_of(entry["dtype"])
    value: Number = typed_array(entry["value"], dtype).item()
    return Scalar(value, dtype)


def _unknown_tensor(name: str, known: Collection[str]) -> InputError:
    return InputError(
        f"no tensor is named '{name}'; declare it under `tensors`, or name it in the `outputs` of "
        f"an earlier op. {suggest(name, known)}"
    )
