"""From descriptors to an op's arguments, with the checks that only descriptors need."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.base.errors import RefusedError, require
from npusim.base.tensor import Scalar, Tensor
from npusim.frontends.acl import descriptors as d
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl.pointers import HostMemory, host_memory
from npusim.frontends.acl.signatures import Parameter
from npusim.ops.fused import narrow

_DESCRIPTORS: dict[str, tuple[type[d.Descriptor], ...]] = {
    "tensor": (d.aclTensor,),
    "codes": (d.aclTensor,),
    "numbers": (d.aclTensor, d.aclScalar),
    "list": (d.aclTensorList,),
    "scalar": (d.aclScalar,),
    "scalars": (d.aclScalarList,),
    "ints": (d.aclIntArray,),
    "bools": (d.aclBoolArray,),
    "floats": (d.aclFloatArray,),
}
_MEMBERS = {"list": "tensor", "scalars": "scalar"}
# The ops take these as bytes or words, and are told the name.
CODED = {
    c.ACL_INT4: "int4",
    c.ACL_HIFLOAT8: "hifloat8",
    c.ACL_FLOAT8_E8M0: "float8_e8m0",
    c.ACL_FLOAT4_E2M1: "float4_e2m1",
    c.ACL_FLOAT4_E1M2: "float4_e1m2",
}


class HostTensor(NamedTuple):
    """A view whose address counts from the start of some host memory."""

    view: Tensor
    memory: HostMemory

    def read(self) -> Array:
        view = self.view
        strides = [stride * view.dtype.size_bytes for stride in view.strides]
        raw = self.memory.read(view.span[1])
        return np.ndarray(view.shape, view.dtype.numpy, raw, view.address, strides)


@dataclass(frozen=True)
class Argument:
    """What the caller passed for one parameter."""

    parameter: Parameter
    given: Any

    def _members(self) -> Iterator[tuple[str, Any]]:
        """The descriptor, or each one of a list, with its name."""
        name = self.parameter.name
        if isinstance(self.given, d.aclTensorList | d.aclScalarList):
            yield from ((f"{name}[{i}]", item) for i, item in enumerate(self.given.items))
        else:
            yield name, self.given

    def check_not_null(self) -> None:
        if self.given is None and self.parameter.is_optional:
            return
        for name, given in ((self.parameter.name, self.given), *self._members()):
            require(given is not None, f"{name} is null", c.ACLNN_ERR_PARAM_NULLPTR)
            if isinstance(given, d.Descriptor) and given.destroyed:
                raise RefusedError(f"{name} was destroyed", c.ACLNN_ERR_PARAM_NULLPTR)

    def check_modelled(self) -> None:
        for only in self.parameter.only:
            given = self.given
            is_empty = 0 in getattr(given, "shape", ()) or getattr(given, "items", None) == ()
            shown = "null" if only is None else str(only).lower()
            cause = f"npusim models this function only where {self.parameter.name} is {shown}"
            require(given == only or is_empty, cause)

    def check_format(self, refused: Collection[int]) -> None:
        for name, given in self._members():
            if isinstance(given, d.aclTensor) and given.format in refused:
                cause = f"{name} has the format {given.format}, not taken here; use ACL_FORMAT_ND"
                raise RefusedError(cause, c.ACLNN_ERR_PARAM_INVALID)

    def translate(self) -> Any:
        name, kind, given = self.parameter.name, self.parameter.kind, self.given
        if kind == "dtype":
            is_absent = given == c.ACL_DT_UNDEFINED and self.parameter.is_optional
            return None if is_absent else _dtype(name, given)
        if given is None or kind not in _DESCRIPTORS:
            return given
        _check_kind(name, given, kind)
        if kind in _MEMBERS:
            return [_operand(*member, _MEMBERS[kind]) for member in self._members()]
        return list(given.items) if isinstance(given, d.Items) else _operand(name, given, kind)

    def described(self) -> dict[str, Any]:
        """What a tensor's descriptor says and its view does not."""
        if not isinstance(self.given, d.aclTensor):
            return {}
        key, coded = self.parameter.key, CODED.get(self.given.data_type)
        return {f"{key}_format": self.given.format} | ({f"{key}_dtype": coded} if coded else {})

    def check_storage(self) -> None:
        """Only the kernels that gather or scatter a view notice that it leaves its storage."""
        for name, given in self._members():
            if not isinstance(given, d.aclTensor) or not given.storage_shape:
                continue
            view = _view(name, given, 0)
            low, high = (edge // view.dtype.size_bytes for edge in view.span)
            if not view.is_contiguous and (low < 0 or high > prod(given.storage_shape)):
                raise RefusedError(
                    f"{name} covers elements {low} to {high - 1}, but its storage has "
                    f"{prod(given.storage_shape)}",
                    c.ACLNN_ERR_INNER_NULLPTR,
                )

    def host_tensor(self) -> HostTensor | None:
        if self.parameter.kind != "numbers" or not isinstance(self.given, d.aclTensor):
            return None
        name = self.parameter.name
        view = _view(name, self.given, 0)
        memory = host_memory(name, self.given.data, view.span[1], c.ACLNN_ERR_PARAM_INVALID)
        require(not memory or view.span[0] >= 0, f"{name} starts before its host memory")
        return HostTensor(view, memory) if memory else None


def _operand(name: str, given: Any, kind: str) -> Tensor | Scalar:
    _check_kind(name, given, kind)
    if isinstance(given, d.aclScalar):
        return Scalar(given.value, _dtype(name, given.data_type))
    if kind != "codes":
        _dtype(name, given.data_type)
    if isinstance(given.data, int | np.integer):
        return _view(name, given, int(given.data))
    view = _view(name, given, 0)
    # Phase 1 reads no data, so it takes a null address; phase 2 does not.
    is_on_host = kind == "numbers" and isinstance(given.data, np.ndarray | HostMemory)
    cause = f"the data of {name} must be a device address, from aclrtMalloc"
    require(given.data is None or is_on_host or not view.elements, cause)
    return view


def _check_kind(name: str, given: object, kind: str) -> None:
    wanted = " or an ".join(each.__name__ for each in _DESCRIPTORS[kind])
    cause = f"{name} must be an {wanted}, not {type(given).__name__}"
    require(isinstance(given, _DESCRIPTORS[kind]), cause)


def _dtype(name: str, data_type: int) -> DType:
    cause = f"{name} has the aclDataType {data_type}, which this op does not take"
    require(data_type in d.DTYPES, cause)
    return d.DTYPES[data_type]


def _view(name: str, given: d.aclTensor, base_address: int) -> Tensor:
    coded, shape, strides = CODED.get(given.data_type), given.shape, given.strides
    dtype = narrow.holder(coded) if coded else _dtype(name, given.data_type)
    require(min((0, *shape)) == 0, f"the shape of {name}, {list(shape)}, has a negative length")
    require(len(strides) == len(shape), f"{name} has {len(shape)} axes but {len(strides)} strides")
    count = narrow.packing(coded)
    if count > 1:
        # Values share an element along the last axis that is dense.
        dense = max((axis for axis, stride in enumerate(strides) if stride == 1), default=None)
        steps = [shape[axis] if axis == dense else stride for axis, stride in enumerate(strides)]
        is_whole = dense is not None and not any(step % count for step in (*steps, given.offset))
        require(
            is_whole, f"{name} is {coded}, and needs dense rows of a multiple of {count} values"
        )
        shape = tuple(n // count if axis == dense else n for axis, n in enumerate(shape))
        strides = tuple(1 if axis == dense else n // count for axis, n in enumerate(strides))
    return Tensor.at(base_address + given.offset // count * dtype.size_bytes, dtype, shape, strides)
