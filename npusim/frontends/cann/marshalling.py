"""From the words of a C call to a call of `npusim.acl`, and from its results back."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.errors import NpusimError, RefusedError, require
from npusim.base.limits import MAX_C_ARRAY_ITEMS
from npusim.frontends import acl
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl.descriptors import DTYPES, aclScalar
from npusim.frontends.acl.pointers import Pointer
from npusim.frontends.acl.state import Block, current_state, report
from npusim.frontends.cann.channel import Channel, ProgramMemory
from npusim.frontends.cann.generating import TEXT_BYTES
from npusim.frontends.cann.prototypes import CParameter, Prototype

# As `struct` and NumPy name them. Any other type is a pointer or a handle.
_FORMATS = {
    **{"bool": "?", "float": "f", "double": "d", "size_t": "Q", "uint64_t": "Q", "uint32_t": "I"},
    **dict.fromkeys(("int8_t", "int64_t"), "q"),
    **dict.fromkeys(("int", "int32_t", "aclError", "aclnnStatus", "aclDataType", "aclFormat"), "i"),
    **{f"aclrt{name}": "i" for name in ("MemcpyKind", "MemMallocPolicy", "MemAttr", "RunMode")},
}
# Where a process has no memory, so that a program which reads through a handle faults.
_FIRST_HANDLE, _HANDLE_SPACING = 0x3000_0000_0000, 16
# The statuses for a null pointer, a wrong argument and a fault of npusim's.
_RUNTIME_STATUSES = c.ACL_ERROR_INVALID_PARAM, c.ACL_ERROR_INVALID_PARAM, c.ACL_ERROR_INTERNAL_ERROR
_OP_STATUSES = c.ACLNN_ERR_PARAM_NULLPTR, c.ACLNN_ERR_PARAM_INVALID, c.ACLNN_ERR_INNER


class WildPointer:
    """Stands for a handle that no call made. A call refuses it as it would a stale one."""


class Session:
    """One program's handles and host memory."""

    def __init__(self, channel: Channel) -> None:
        self.host_blocks: dict[int, Block] = {}
        self._channel = channel
        self._handles: dict[int, object] = {}
        # From the first device address that was given out to the last, freed or not.
        self._device_addresses = range(0)
        self._own: dict[str, Callable[..., Any]] = {
            "aclCreateScalar": self._create_scalar,
            "aclrtFreeHost": self._free_host,
            "aclrtMalloc": self._malloc,
            "aclrtMallocHost": self._malloc_host,
        }

    def call(self, prototype: Prototype, words: list[int]) -> int:
        """Gives the word that the function returns."""
        null, invalid, inner = (
            _RUNTIME_STATUSES if prototype.returns == "aclError" else _OP_STATUSES
        )
        try:
            return self._call(prototype, words, null)
        except ConnectionError:
            raise
        except RefusedError as error:
            status = report(prototype.name, error)
        except (NpusimError, MemoryError) as error:
            status = report(prototype.name, RefusedError(str(error) or "out of memory", invalid))
        except Exception as error:
            cause = f"npusim failed on these arguments, with {error!r}"
            status = report(prototype.name, RefusedError(cause, inner))
        return 0 if prototype.returns.endswith("*") else status

    def _call(self, prototype: Prototype, words: list[int], null_status: int) -> int:
        parameters = prototype.parameters
        given = {parameter.name: word for parameter, word in zip(parameters, words, strict=False)}
        results = [parameter for parameter in parameters if parameter.is_result]
        for result in results:
            require(given[result.name], f"{result.name} is null", null_status)
        counts = {parameter.counted_by for parameter in parameters}
        arguments = [
            self._array(p, given[p.name], given[p.counted_by])
            if p.counted_by
            else self._value(p.type, given[p.name])
            for p in parameters
            if not p.is_result and p.name not in counts
        ]
        answer = (self._own.get(prototype.name) or getattr(acl, prototype.name))(*arguments)
        if results:
            *values, answer = answer
            for result, value in zip(results, values, strict=True) if not answer else ():
                data = struct.pack(_FORMATS.get(result.type, "Q"), self._number(value))
                self._channel.write(given[result.name], data)
        if isinstance(answer, str):
            self._channel.write(
                words[-1], answer.encode(errors="replace")[: TEXT_BYTES - 1] + b"\0"
            )
            return words[-1]
        return int(self._number(answer))

    def _value(self, c_type: str, word: int) -> Any:
        c_type = c_type.replace("const", "").strip()
        if code := _FORMATS.get(c_type):
            # A float has been widened to a double.
            return struct.unpack_from(code.replace("f", "d"), struct.pack("Q", word))[0]
        if not word:
            return None
        if c_type == "char *":
            return self._channel.read_text(word, TEXT_BYTES)
        return self._pointer(word) if c_type == "void *" else self._handles.get(word, WildPointer())

    def _array(self, parameter: CParameter, address: int, count: int) -> list[Any] | None:
        if not address and parameter.is_optional:
            return None
        require(address or not count, f"{parameter.name} is null", c.ACLNN_ERR_PARAM_NULLPTR)
        cause = f"{parameter.counted_by} is {count}; the most is {MAX_C_ARRAY_ITEMS}"
        require(count <= MAX_C_ARRAY_ITEMS, cause)
        code = _FORMATS.get(parameter.type.removeprefix("const "))
        item = np.dtype(code or "Q")
        items: list[Any] = self._channel.read(address, count * item.itemsize).view(item).tolist()
        return items if code else [self._value(parameter.type, word) for word in items]

    def _pointer(self, address: int) -> Pointer:
        if address in self._device_addresses:
            return address
        ends = (start + b.size_bytes for start, b in self.host_blocks.items() if start <= address)
        end = min((end for end in ends if address < end), default=None)
        return ProgramMemory(self._channel, address, end and end - address)

    def _number(self, value: object) -> float:
        if value is None or isinstance(value, int | float):
            return value or 0
        handle = _FIRST_HANDLE + _HANDLE_SPACING * len(self._handles)
        self._handles[handle] = value
        return handle

    def _create_scalar(self, value: Pointer, data_type: int) -> aclScalar | None:
        if not isinstance(value, ProgramMemory):
            raise RefusedError("value must point to host memory", c.ACLNN_ERR_PARAM_NULLPTR)
        dtype = DTYPES.get(data_type)
        # The op that gets a scalar of a dtype that npusim does not hold refuses it.
        held = value.read(dtype.size_bytes).view(dtype.numpy) if dtype else 0
        return acl.aclCreateScalar(held, data_type)

    def _malloc(self, size_bytes: int, policy: int) -> tuple[int | None, int]:
        address, status = acl.aclrtMalloc(size_bytes, policy)
        if address:
            known = self._device_addresses or range(address, address)
            end = address + size_bytes + 1
            self._device_addresses = range(min(known.start, address), max(known.stop, end))
        return address, status

    def _malloc_host(self, size_bytes: int) -> tuple[int, int]:
        require(size_bytes, "size must be above 0, not 0", c.ACL_ERROR_INVALID_PARAM)
        address = self._channel.allocate(size_bytes)
        require(address, f"the host has no {size_bytes} bytes free", c.ACL_ERROR_BAD_ALLOC)
        self.host_blocks[address] = Block(size_bytes, current_state().source)
        return address, c.ACL_SUCCESS

    def _free_host(self, pointer: Pointer) -> int:
        require(pointer, "the pointer is null", c.ACL_ERROR_INVALID_PARAM)
        address = pointer.address if isinstance(pointer, ProgramMemory) else 0
        cause = "the pointer did not come from aclrtMallocHost, or was already freed"
        require(self.host_blocks.pop(address, None), cause, c.ACL_ERROR_RT_PARAM_INVALID)
        self._channel.release(address)
        return c.ACL_SUCCESS
