"""Structs and named tuples, and passing structs between the cores of a block."""

from collections.abc import Iterable
from dataclasses import make_dataclass
from functools import cache
from typing import Any

import numpy as np

from npusim.base.dtypes import UINT8, DType
from npusim.base.tensor import Space, Tensor, ceil_div
from npusim.frontends.pypto_pro.compiling import takes_indices
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.namespace import export
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.scalars import FIELD_DTYPES, typed
from npusim.frontends.pypto_pro.tracing.indices import settled

_WORD_BYTES = 4


class _Slots:
    """A fixed array, which a kernel may only index."""

    def __init__(self, items: Iterable[Any], dtype: DType | None = None) -> None:
        self.items, self.dtype = list(items), dtype

    def _checked(self, index: object) -> int:
        count, index = len(self.items), settled(index)
        require(isinstance(index, int), f"an array takes one integer index, not {index!r}")
        assert isinstance(index, int)
        require(0 <= index < count, f"index {index} out of bounds for an array of {count}")
        return index

    def __getitem__(self, index: int) -> Any:
        return self.items[self._checked(index)]

    def __setitem__(self, index: int, value: Any) -> None:
        if self.dtype:
            self.items[self._checked(index)] = typed(value, self.dtype)
        else:
            require(isinstance(value, Struct), f"a struct_array holds structs, not {value!r}")
            for name, field in vars(value).items():
                setattr(self[index], name, field)


def _dtype(value: Any) -> DType:
    require(isinstance(value, int | float), f"a field holds numbers, not {value!r}")
    return getattr(value, "dtype", None) or FIELD_DTYPES[type(value).__name__]


@export("__struct__")
class Struct:
    """Each field keeps the dtype, and the length, of its first value."""

    def __init__(self, fields: dict[str, Any]) -> None:
        require(fields, "a struct needs at least one field, as in pl.struct('Name', count=0)")
        for name, value in fields.items():
            items = value.items if isinstance(value, _Slots) else value
            if isinstance(items, list | tuple):
                require(items, f"the array field '{name}' is empty")
                dtype = _dtype(next((x for x in items if isinstance(x, float)), items[0]))
                vars(self)[name] = _Slots((typed(item, dtype) for item in items), dtype)
            else:
                vars(self)[name] = typed(value, _dtype(value))

    def __setattr__(self, name: str, value: Any) -> None:
        fields = vars(self)
        require(name in fields, f"the struct has no field '{name}', only {', '.join(fields)}")
        held = fields[name]
        if isinstance(held, _Slots):
            items = value.items if isinstance(value, _Slots) else value
            require(len(items) == len(held.items), f"'{name}' holds {len(held.items)} elements")
            for index, item in enumerate(items):
                held[index] = item
        else:
            fields[name] = typed(value, _dtype(held))


@export()
def struct(name: str, /, **fields: Any) -> Struct:
    require(isinstance(name, str) and name.isidentifier(), f"{name!r} cannot name a struct")
    return Struct(fields)


@export()
def struct_array(size: int, name: str, /, **fields: Any) -> _Slots:
    require(isinstance(size, int) and size > 0, f"a struct_array needs a size above 0, not {size}")
    return _Slots(struct(name, **fields) for _ in range(size))


@cache
def _tuple_type(names: tuple[str, ...]) -> type:
    def item(self: object, index: int) -> Any:
        return getattr(self, names[index])

    return make_dataclass("make_tuple", names, namespace={"__getitem__": item}, frozen=True)


@export()
@takes_indices
def make_tuple(**fields: Any) -> Any:
    require(fields, "make_tuple needs at least one field, as in pl.make_tuple(first=x)")
    return _tuple_type(tuple(fields))(*fields.values())


def _transfer(name: str, record: Struct, offset: int, writes: bool) -> Any:
    """Issue the transfer, and return the struct's bytes in SSBUF, aligned as in C.

    The bytes stay here and not in the engine, so that a timing-only run has them too.
    """
    require(isinstance(record, Struct), f"{name} takes a pl.struct, not {record!r}")
    members = []
    for field, value in vars(record).items():
        first, shape = (value[0], (len(value.items),)) if isinstance(value, _Slots) else (value, ())
        members.append((field, _dtype(first).numpy, shape))
    core, packed = current_core(), np.dtype(members, align=True)
    capacity_bytes = core.product.capacity_bytes(Space.SSBUF)
    cause = f"{packed.itemsize} bytes at {offset} do not fit SSBUF, which holds {capacity_bytes}"
    require(0 <= offset <= capacity_bytes - packed.itemsize, cause)
    views = [Tensor.at(int(offset), UINT8, (packed.itemsize,), space=Space.SSBUF)]
    dsts, srcs = (views, []) if writes else ([], views)
    core.run_scalar(name, ceil_div(packed.itemsize, _WORD_BYTES), dsts, srcs)
    buffer = core.launch.state.setdefault((Space.SSBUF, core.block), bytearray(capacity_bytes))
    return np.ndarray((), packed, buffer, int(offset))


@export()
def ssbuf_store(struct_var: Struct, offset: int) -> None:
    stored = _transfer("ssbuf_store", struct_var, offset, writes=True)
    for name, value in vars(struct_var).items():
        stored[name] = value.items if isinstance(value, _Slots) else value


@export()
def ssbuf_load(struct_var: Struct, offset: int) -> None:
    stored = _transfer("ssbuf_load", struct_var, offset, writes=False)
    for name in vars(struct_var):
        setattr(struct_var, name, stored[name].tolist())
