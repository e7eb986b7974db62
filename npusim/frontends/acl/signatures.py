"""The vendor's aclnn functions: from its table, and from the ops that are declared `in_c`."""

import re
from collections.abc import Sequence
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, get_args

from npusim.base.dtypes import DType
from npusim.base.tensor import Scalar, Tensor
from npusim.base.yamlfile import plain_scalar, read_yaml
from npusim.ops.registry import Op, all_ops
from npusim.product.names import CONFIGS

C_TYPES = {
    "tensor": "const aclTensor *",
    # A few numbers in a tensor, which the vendor's docs put on the host and its code on the device.
    "numbers": "const aclTensor *",
    # A tensor that may have a dtype of a few bits, or one that NumPy lacks.
    "codes": "const aclTensor *",
    "list": "const aclTensorList *",
    "scalar": "const aclScalar *",
    "scalars": "const aclScalarList *",
    "ints": "const aclIntArray *",
    "bools": "const aclBoolArray *",
    "floats": "const aclFloatArray *",
    "text": "char *",
    "string": "const char *",
    "dtype": "aclDataType",
    **{name: f"{name}_t" for name in ("int8", "int32", "int64", "uint64")},
    **{name: name for name in ("bool", "int", "float", "double")},
}
# The first that an op's annotation allows gives the kind of its parameter.
_ANNOTATIONS: dict[object, str] = {
    Tensor: "tensor",
    Sequence[Tensor]: "list",
    Scalar: "scalar",
    Sequence[Scalar]: "scalars",
    Sequence[int]: "ints",
    Sequence[bool]: "bools",
    Sequence[float]: "floats",
    DType: "dtype",
    str: "text",
    float: "double",
    int: "int64",
    bool: "bool",
}
_PARAMETER = re.compile(r"(mut )?(?:(\w+) )?(\w+)(\?)?(?: > (\w+)| = (\w+))?")
UNUSED = "_"


class Parameter(NamedTuple):
    name: str
    kind: str
    # What the op, its adapter and its host values call it. Those that share one form a list.
    key: str
    is_mutable: bool = False
    is_optional: bool = False
    # The one value that npusim models, if there is just one.
    only: tuple[Any, ...] = ()

    @property
    def c_type(self) -> str:
        return C_TYPES[self.kind].removeprefix("const " if self.is_mutable else "")


class Function(NamedTuple):
    """`name` is that of phase 2, and the parameters are phase 1's, less its two results."""

    name: str
    op: str
    header: str
    parameters: tuple[Parameter, ...]


@cache
def functions() -> dict[str, Function]:
    table = read_yaml(CONFIGS / "library" / "c-functions.yaml").data
    ops, headers = (
        {f"aclnn{name}": key for key, names in table[section].items() for name in names.split()}
        for section in ("ops", "headers")
    )
    found = {name: _declared(op) for name, op in all_ops().items() if op.in_c}
    for entry in table["functions"]:
        names, _, listed = entry.removesuffix(")").partition("(")
        parameters = tuple(map(_parsed, listed.split(", ")))
        found |= {f"aclnn{name}": parameters for name in names.split()}
    return {
        name: Function(name, ops.get(name, name), headers.get(name, _header(name)), parameters)
        for name, parameters in found.items()
    }


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _header(name: str) -> str:
    return _snake_case(name.removeprefix("aclnn").removeprefix("Inplace"))


def _parsed(text: str) -> Parameter:
    match = _PARAMETER.fullmatch(text)
    assert match, f"c-functions.yaml: cannot read the parameter '{text}'"
    mutable, kind, name, optional, key, only = match.groups()
    key = UNUSED if only else key or _snake_case(re.sub("(Optional|Ref)+$", "", name))
    is_optional = bool(optional) or "Optional" in name or key == UNUSED
    values = (plain_scalar(only),) if only else ()
    return Parameter(name, kind or "tensor", key, bool(mutable), is_optional, values)


def _declared(op: Op) -> tuple[Parameter, ...]:
    parameters = []
    for key, own in op.signature.parameters.items():
        is_union = isinstance(own.annotation, UnionType)
        options = get_args(own.annotation) if is_union else (own.annotation,)
        kind = next(kind for option, kind in _ANNOTATIONS.items() if option in options)
        is_updated = key == "self" and "Inplace" in op.name
        name = "selfRef" if is_updated else re.sub("_(.)", lambda match: match[1].upper(), key)
        is_optional = own.default is None and key != "out"
        parameters.append(Parameter(name, kind, key, is_updated or key == "out", is_optional))
    return tuple(parameters)
