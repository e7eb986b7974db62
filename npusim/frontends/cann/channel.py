"""The socket to a program: its calls come in, and its memory can be reached until each returns."""

import os
import socket
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import ProgramError
from npusim.base.host import require_memory
from npusim.frontends.acl.pointers import HostMemory

# As in shim.c. The variable's number changes when the messages do.
VARIABLE = "NPUSIM_CHANNEL_1"
_RETURN, _READ, _WRITE, _MEASURE, _ALLOCATE, _RELEASE = range(6)
_HEAD, _ORDER = struct.Struct("5Q"), struct.Struct("3Q")
_WORD_BYTES = 8
_MAX_HEAD_COUNT = 1 << 16


class Request(NamedTuple):
    name: str
    words: list[int]
    # The executable or the library that made the call, where it is loaded, and the return address.
    module: str
    base: int
    caller: int


class Channel:
    """Once the program has gone, every method raises `ConnectionError`."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end

    def next_request(self) -> Request:
        *counts, caller, base = _HEAD.unpack(self._receive(_HEAD.size).tobytes())
        if max(counts) > _MAX_HEAD_COUNT:
            raise ProgramError("the program wrote to npusim's socket; leave its descriptor alone")
        words = self._receive(counts[0] * _WORD_BYTES).view(np.uint64).tolist()
        name, module = (os.fsdecode(self._receive(count).tobytes()) for count in counts[1:])
        return Request(name, words, module, base, caller)

    def finish(self, result: int) -> None:
        self._order(_RETURN, result % (1 << 64))

    def read(self, address: int, size_bytes: int) -> Array:
        require_memory(size_bytes, "a copy from the program")
        self._order(_READ, address, size_bytes)
        return self._receive(size_bytes)

    def write(self, address: int, data: bytes) -> None:
        self._order(_WRITE, address, len(data))
        self._socket.sendall(data)

    def read_text(self, address: int, limit_bytes: int) -> str:
        self._order(_MEASURE, address, limit_bytes)
        return self.read(address, self._word()).tobytes().decode(errors="replace")

    def allocate(self, size_bytes: int) -> int:
        self._order(_ALLOCATE, 0, size_bytes)
        return self._word()

    def release(self, address: int) -> None:
        self._order(_RELEASE, address)

    def _order(self, code: int, address: int, size_bytes: int = 0) -> None:
        self._socket.sendall(_ORDER.pack(code, address, size_bytes))

    def _word(self) -> int:
        return int(self._receive(_WORD_BYTES).view(np.uint64)[0])

    def _receive(self, size_bytes: int) -> Array:
        data, done = np.empty(size_bytes, np.uint8), 0
        while done < size_bytes:
            if not (count := self._socket.recv_into(data.data[done:])):
                raise ConnectionResetError
            done += count
        return data


@dataclass
class ProgramMemory(HostMemory):
    channel: Channel
    address: int
    held_bytes: int | None

    @property
    def size_bytes(self) -> int | None:
        return self.held_bytes

    def read(self, size_bytes: int) -> Array:
        return self.channel.read(self.address, size_bytes)

    def write(self, values: Array) -> None:
        require_memory(values.size, "a copy to the program")
        self.channel.write(self.address, values.tobytes())
