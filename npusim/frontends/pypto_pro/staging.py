"""A launch's tensor arguments, as descriptors on one device."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from npusim.base.dtypes import dtype_of
from npusim.base.errors import NpusimError
from npusim.base.tensor import Tensor
from npusim.device import Device, current_device
from npusim.frontends.arrays.uploads import stage
from npusim.frontends.pypto_pro.parameters import ArgumentError
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, ParserTypeError

# A timing-only run keeps the values of arrays this small, as kernels read their bounds from them.
_KNOWN_BYTES = 1 << 20


class Staging:
    """A context in which NumPy arguments lie on the device; they get their results at its end.

    A kernel is given only an address and a shape, so strides are dropped, as on the device.
    """

    def __init__(self, kernel: str, arguments: Mapping[str, Any]) -> None:
        torch = sys.modules.get("torch")
        self.tensors: dict[str, Tensor | None] = dict.fromkeys(arguments)
        # By address: the arguments that hold values in a timing-only run, and those written.
        self.known: set[int] = set()
        self.written: set[int] = set()
        self._arrays = {n: v for n, v in arguments.items() if isinstance(v, np.ndarray)}
        self._torch = {n: v for n, v in arguments.items() if torch and isinstance(v, torch.Tensor)}
        self._owner = ExitStack()
        for name, value in arguments.items():
            if value is not None and name not in self._arrays.keys() | self._torch.keys():
                found = type(value).__name__
                raise ArgumentError(
                    f"{kernel}: '{name}' must be an npu tensor or an array, not {found}"
                )
            if name in self._torch and value.device.type != "npu":
                raise ArgumentError(f"{kernel}: '{name}' is on {value.device}; move it with .npu()")
        self.device = current_device()
        self._blocks: dict[int, Any] = {}
        if self._torch:
            self._describe_torch()

    def _describe_torch(self) -> None:
        from npusim.frontends.pytorch import tensor_storage as storage

        for name, tensor in self._torch.items():
            block, view = storage.block_of(tensor), storage.describe(tensor)
            self.tensors[name] = Tensor.at(view.address, view.dtype, view.shape)
            self._blocks[view.address] = block
        self.device = storage.common_device(list(self._blocks.values()))
        self.known = {address for address, block in self._blocks.items() if block.known}

    def __enter__(self) -> Self:
        copies = {id(array): np.ascontiguousarray(array) for array in self._arrays.values()}
        with ExitStack() as owner:
            staged = stage(self.device, copies.values(), owner)
            self._owner = owner.pop_all()
        for name, array in self._arrays.items():
            tensor = self.tensors[name] = staged[id(copies[id(array)])]
            if self.device.timing_only and array.nbytes <= _KNOWN_BYTES:
                self.device.memory.array(tensor)[...] = array
                self.known.add(tensor.address)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._owner:
            for address in self.written & self._blocks.keys():
                self._blocks[address].known = False
            for name, array in () if failure or self.device.timing_only else self._arrays.items():
                if (tensor := self.tensors[name]) and tensor.address in self.written:
                    if not array.flags.writeable:
                        raise ArgumentError(f"the kernel writes '{name}', which is read-only")
                    array[...] = self.device.memory.array(tensor).reshape(array.shape)


def dry_run_if_on_cpu(launch: Callable[..., None], arguments: Mapping[str, Any]) -> None:
    """The vendor reports a kernel's own faults before it refuses CPU tensors.

    Here they show only as the body runs, so it is run on a spare device.
    """
    torch = sys.modules.get("torch")
    tensors = {n: v for n, v in arguments.items() if torch and isinstance(v, torch.Tensor)}
    if torch is None or not any(tensor.is_cpu for tensor in tensors.values()):
        return
    try:
        held = dict(arguments)
        for name, tensor in tensors.items():
            raw = tensor.detach().cpu().reshape(-1).clone().view(torch.uint8).numpy()
            held[name] = raw.view(dtype_of(tensor.dtype).numpy).reshape(tensor.shape)[()]
        with Device(current_device().product, timing_only=True):
            launch(**held)
    except (ParserSyntaxError, ParserTypeError):
        raise
    except NpusimError:
        # The caller goes on to refuse the CPU tensors.
        return
