"""One run of a vector function, written down so that calls with the same arguments need no other.

What the run cost and touched holds for them all, unless data decided an address.
"""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, NamedTuple

from npusim.base.dtypes import Array
from npusim.frontends.pypto_pro.vf.machine import Machine
from npusim.frontends.pypto_pro.vf.values import Mask, Pointer, Register, UnalignedRegister

# The ops whose second argument is what they store.
_STORES = ("store_align", "store", "store_unalign", "scatter")


class Operand(NamedTuple):
    """A register or a mask as an op found it. `number` is None if no load went into it."""

    value: Register | Mask
    number: int | None
    # False for a target that the op only overwrites.
    is_read: bool = True


class Node(NamedTuple):
    """An op whose result depends on data, or that stores."""

    name: str
    # The target, then the arguments, of which the last are passed by `keywords`.
    arguments: list[Any]
    keywords: tuple[str, ...]
    results: list[int]
    places: slice | Array | None
    is_store: bool


def held(value: Register | Mask) -> Array:
    return value.values if isinstance(value, Register) else value.bits


class Recorder:
    def __init__(self, machine: Machine) -> None:
        self.nodes: list[Node] = []
        # The line that makes each call differ, and why.
        self.cause = ""
        self._machine = machine
        # By the id of its array, each value that comes from a load. The array is kept alive.
        self._numbers: dict[int, tuple[int, Array]] = {}
        self._count = 0

    def loop(self, values: Iterable[Any], carried: object) -> Iterable[Any]:
        return values

    def must_run(self, cause: str) -> None:
        self.cause = self.cause or f"{self._machine.core.source()} {cause}"

    def call(self, name: str, op: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        machine, buffer = self._machine, self._machine.buffer
        arguments = [self._frozen(value) for value in (machine.target, *args, *kwargs.values())]
        buffer.last_access, machine.reads_target = None, False
        result = op(machine, *args, **kwargs)
        if not machine.reads_target and type(arguments[0]) is Operand:
            arguments[0] = arguments[0]._replace(number=None, is_read=False)
        loaded = [n for n, x in enumerate(arguments) if type(x) is Operand and x.number is not None]
        places, is_store = buffer.last_access or (None, False)
        if machine.uses_special:
            self.must_run("counts the values that it squeezes")
        elif places is not None and any(_is_address(name, n, arguments[n]) for n in loaded):
            self.must_run("lets data choose the bytes that it touches")
        elif isinstance(places, slice) and places.stop > buffer.capacity_bytes:
            self.must_run("loads past the end of UB")
        elif loaded or places is not None:
            made = result if type(result) is tuple else () if result is None else (result,)
            numbers = [self._number(value) for value in made]
            self.nodes.append(Node(name, arguments, tuple(kwargs), numbers, places, is_store))
        return result

    def _frozen(self, value: Any) -> Any:
        kind = type(value)
        if kind is Register or kind is Mask:
            data = held(value)
            twin = Register(data, value.dtype) if kind is Register else Mask(data, value.width)
            return Operand(twin, self._numbers.get(id(data), (None,))[0])
        if kind is Pointer:
            return Pointer(value.address, value.dtype, value.columns, value.extent)
        return copy(value) if kind is UnalignedRegister else value

    def _number(self, value: Register | Mask) -> int:
        # A result may be a source's own array, or a mask that others share.
        if isinstance(value, Register):
            value.values = value.values.view()
        else:
            value.bits = value.bits.view()
        self._numbers[id(held(value))] = self._count, held(value)
        self._count += 1
        return self._count - 1


def _is_address(name: str, position: int, operand: Operand) -> bool:
    is_stored = position == 2 or (name == "store_align" and type(operand.value) is Register)
    return not (name in _STORES and is_stored)
