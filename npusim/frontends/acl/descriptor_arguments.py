"""From descriptors to an op's arguments, with the checks that only descriptors need."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.base.errors import RefusedError, require
from npusim.base.tensor import Scalar, Tensor
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl.descriptors import DTYPES, Descriptor, aclScalar, aclTensor, aclTensorList
from npusim.frontends.acl.pointers import host_bytes

_PRIVATE_FORMATS = {
    c.ACL_FORMAT_NC1HWC0,
    c.ACL_FORMAT_FRACTAL_Z,
    c.ACL_FORMAT_NC1HWC0_C04,
    c.ACL_FORMAT_FRACTAL_NZ,
    c.ACL_FORMAT_NDC1HWC0,
    c.ACL_FRACTAL_Z_3D,
    *range(c.ACL_FORMAT_FRACTAL_NZ_C0_16, c.ACL_FORMAT_FRACTAL_NZ_C0_8 + 1),
}


@dataclass(frozen=True)
class Argument:
    """What the caller passed for one parameter, and what that parameter takes."""

    name: str
    given: Any
    kinds: tuple[type[Descriptor], ...]
    may_be_on_host: bool = False
    refuses_private_formats: bool = False

    def members(self) -> Iterator[tuple[str, Any]]:
        """The descriptor, or each one of a list, with its name."""
        if isinstance(self.given, aclTensorList):
            yield from ((f"{self.name}[{i}]", t) for i, t in enumerate(self.given.tensors))
        else:
            yield self.name, self.given

    def check_not_null(self) -> None:
        for name, given in ((self.name, self.given), *self.members()):
            require(given is not None, f"{name} is null", c.ACLNN_ERR_PARAM_NULLPTR)
            if isinstance(given, Descriptor) and given.destroyed:
                raise RefusedError(f"{name} was destroyed", c.ACLNN_ERR_PARAM_NULLPTR)

    def translate(self) -> Any:
        if not self.kinds:
            return self.given
        _check_kind(self.name, self.given, self.kinds)
        if isinstance(self.given, aclScalar):
            return Scalar(self.given.value, _dtype(self.name, self.given.data_type))
        tensors = [self._tensor(name, given) for name, given in self.members()]
        return tensors if isinstance(self.given, aclTensorList) else tensors[0]

    def check_storage(self) -> None:
        """Only the kernels that gather or scatter a view notice that it leaves its storage."""
        for name, given in self.members():
            if not isinstance(given, aclTensor) or not given.storage_shape:
                continue
            view = _view(name, given, 0)
            low, high = (edge // view.dtype.size_bytes for edge in view.span)
            if not view.is_contiguous and (low < 0 or high > prod(given.storage_shape)):
                raise RefusedError(
                    f"{name} covers elements {low} to {high - 1}, but its storage has "
                    f"{prod(given.storage_shape)}",
                    c.ACLNN_ERR_INNER_NULLPTR,
                )

    def host_values(self) -> Array | None:
        """The values of a tensor that lies over host memory, sharing that memory."""
        if not isinstance(self.given, aclTensor) or not isinstance(self.given.data, np.ndarray):
            return None
        view = _view(self.name, self.given, 0)
        strides = [stride * view.dtype.size_bytes for stride in view.strides]
        raw = host_bytes(self.given.data)
        fits = view.span[0] >= 0 and view.span[1] <= raw.size
        require(fits, f"{self.name} reaches outside its host array of {raw.size} bytes")
        return np.ndarray(view.shape, view.dtype.numpy, raw, view.address, strides)

    def _tensor(self, name: str, given: aclTensor) -> Tensor:
        _check_kind(name, given, (aclTensor,))
        is_refused = self.refuses_private_formats and given.format in _PRIVATE_FORMATS
        require(not is_refused, f"{name} has the private format {given.format}; use ACL_FORMAT_ND")
        if isinstance(given.data, int | np.integer):
            return _view(name, given, int(given.data))
        # Phase 1 reads no data, so it takes a null address; phase 2 does not.
        is_on_host = self.may_be_on_host and isinstance(given.data, np.ndarray)
        cause = f"the data of {name} must be a device address, from aclrtMalloc"
        require(given.data is None or is_on_host, cause)
        return _view(name, given, 0)


def _check_kind(name: str, given: object, kinds: tuple[type[Descriptor], ...]) -> None:
    wanted = " or an ".join(kind.__name__ for kind in kinds)
    require(isinstance(given, kinds), f"{name} must be an {wanted}, not {type(given).__name__}")


def _dtype(name: str, data_type: int) -> DType:
    cause = f"{name} has the aclDataType {data_type}, which this op does not take"
    require(data_type in DTYPES, cause)
    return DTYPES[data_type]


def _view(name: str, given: aclTensor, base_address: int) -> Tensor:
    dtype, shape, strides = _dtype(name, given.data_type), given.shape, given.strides
    require(min((0, *shape)) == 0, f"the shape of {name}, {list(shape)}, has a negative length")
    require(len(strides) == len(shape), f"{name} has {len(shape)} axes but {len(strides)} strides")
    return Tensor.at(base_address + given.offset * dtype.size_bytes, dtype, shape, strides)
