"""A kernel's loads, stores and atomics on device memory, and the faults among them."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import UINT8, Array, DType, dtype_of
from npusim.base.hazard import Hazard
from npusim.base.tensor import Tensor
from npusim.device import Device
from npusim.frontends.triton import patterns
from npusim.frontends.triton.recording import REGISTER, Access, Recording, Tag, long_axes

Coordinates = tuple[int, ...]


@dataclass
class Operand:
    """A tensor argument. A kernel may reach all of its `storage`, which a view shares."""

    name: str
    view: Tensor
    storage: Tensor
    has_values: bool
    is_read: bool = False
    is_written: bool = False
    # By the size of an element: for each, one more than the instance that stored it last.
    writers: dict[int, Array] = field(default_factory=dict)


class Tagged(NamedTuple):
    array: Array
    tag: Tag


class _Part(NamedTuple):
    """The lanes of a block, flattened, that reach one operand; and the elements that they reach."""

    operand: Operand
    lanes: Array | slice
    elements: Array | slice
    start: int


class Memory:
    """Unless `stores`, the kernel leaves memory as it is."""

    def __init__(
        self, device: Device, recording: Recording, operands: list[Operand], stores: bool
    ) -> None:
        self.operands, self.stores = operands, stores
        self.findings: dict[Hashable, Hazard] = {}
        self.grid: Coordinates = (1, 1, 1)
        self.instance = 0
        self._device, self._recording = device, recording
        self._arrays: dict[Hashable, Array] = {}
        self._dtypes: dict[Any, DType] = {}
        # Speed trick: by shape, the latest offsets and their pattern, which the next often repeats.
        self._patterns: dict[Hashable, tuple[Array, patterns.Pattern | None]] = {}

    @property
    def unknown(self) -> int:
        """A bit for each operand whose values are stand-ins."""
        return sum(1 << i for i, operand in enumerate(self.operands) if not operand.has_values)

    def load(self, pointer: Tagged, mask: Tagged | None, other: Array, pads: bool) -> Tagged:
        """`other` has the dtype to load."""
        result = np.empty(pointer.array.shape, other.dtype)
        access, parts = self._reach("load", pointer, mask, result.dtype)
        if not (parts and type(parts[0].lanes) is slice):
            result[...] = other
        for part in parts:
            part.operand.is_read = True
            result.reshape(-1)[part.lanes] = self._read(part, result.dtype)
        access = access._replace(is_padded=access.is_padded and pads)
        return self._record("load", result, [pointer, mask], access, parts)

    def store(self, pointer: Tagged, mask: Tagged | None, data: Tagged) -> None:
        values = np.broadcast_to(data.array, pointer.array.shape)
        access, parts = self._reach("store", pointer, mask, values.dtype)
        for part in parts:
            part.operand.is_written = True
            if self.stores:
                self._array(part, values.dtype)[part.elements] = values.reshape(-1)[part.lanes]
            if not self._is_assumed(pointer, mask):
                self._check_race(part, values.itemsize)
        self._record("store", values, [pointer, mask, data], access, parts)

    def atomic(
        self, update: Callable[..., Array], pointer: Tagged, mask: Tagged | None, *data: Tagged
    ) -> Tagged:
        """`update` maps the old values and each of `data` to the new values. Gives the old."""
        old = np.zeros(pointer.array.shape, data[0].array.dtype)
        access, parts = self._reach("atomic", pointer, mask, old.dtype)
        for part in parts:
            part.operand.is_read = part.operand.is_written = True
            seen = np.array(
                np.broadcast_to(self._read(part, old.dtype), old.flat[part.lanes].shape)
            )
            if self.stores:
                target, at = self._array(part, old.dtype), part.elements
                given = [np.broadcast_to(d.array, old.shape).reshape(-1)[part.lanes] for d in data]
                if isinstance(at, slice) or np.unique(at).size == at.size:
                    target[at] = update(seen, *given)
                else:
                    for lane, element in enumerate(at):
                        seen[lane] = target[element]
                        target[element] = update(seen[lane], *(each[lane] for each in given))
            old.reshape(-1)[part.lanes] = seen
        return self._record("atomic", old, [pointer, mask, *data], access, parts)

    def _record(
        self,
        name: str,
        result: Array,
        inputs: list[Tagged | None],
        access: Access,
        parts: list[_Part],
    ) -> Tagged:
        tags = [each.tag if each else Tag() for each in inputs]
        is_block, start = tags[0].is_block, parts[0].start if parts else 0
        value = self._recording.add(name, tags, [result], is_block, access, start)
        sources = tags[0].sources | 1 << access.operand
        return Tagged(
            result, Tag(value if is_block else REGISTER, is_block, sources, long_axes(result.shape))
        )

    def _array(self, part: _Part, dtype: np.dtype[Any]) -> Array:
        storage = part.operand.storage
        skew = (part.start - storage.address) % dtype.itemsize
        array = self._arrays.get(key := (storage.address, dtype, skew))
        if array is None:
            raw = self._device.memory.array(storage)[skew:]
            array = self._arrays[key] = raw[: raw.size - raw.size % dtype.itemsize].view(dtype)
        return array

    def _read(self, part: _Part, dtype: np.dtype[Any]) -> Any:
        if part.operand.has_values:
            return self._array(part, dtype)[part.elements]
        return dtype.type(dtype.kind not in "biu")

    def _is_assumed(self, pointer: Tagged, mask: Tagged | None) -> bool:
        sources = pointer.tag.sources | (mask.tag.sources if mask else 0)
        return bool(sources and sources & self.unknown)

    def _reach(
        self, name: str, pointer: Tagged, mask: Tagged | None, dtype: np.dtype[Any]
    ) -> tuple[Access, list[_Part]]:
        self._recording.steer(pointer.tag.sources | (mask.tag.sources if mask else 0))
        every = pointer.array.reshape(-1).view(np.int64)
        chosen = None
        if mask and not mask.array.all():
            chosen = np.broadcast_to(mask.array, pointer.array.shape).reshape(-1).astype(bool)
        lanes = slice(None) if chosen is None else np.flatnonzero(chosen)
        addresses, size = every[lanes], dtype.itemsize
        is_selected = bool(mask and mask.tag.data_axes and not pointer.tag.data_axes)
        pattern: patterns.Pattern | None
        if pointer.tag.data_axes:
            pattern = patterns.indexed(pointer.array.shape, pointer.tag.data_axes, chosen)
        else:
            pattern = None if is_selected else self._strided(addresses, size, pointer)
            if pattern is None and mask and (pattern := self._strided(every, size, pointer)):
                # The vendor's compiler moves the whole block, and selects.
                is_selected = True
            pattern = pattern or patterns.in_pieces(addresses // size)
        is_dense = pattern[1] == (1,) and not is_selected
        parts = list(self._parts(name, pointer, mask, addresses, lanes, size, is_dense))
        operand = pointer.tag.operand or 0
        if parts and pointer.tag.operand is None:
            operand = next(i for i, o in enumerate(self.operands) if o is parts[0].operand)
        if not parts and not (is_selected and self.operands):
            pattern = (0,), (1,), False
        if dtype not in self._dtypes:
            self._dtypes[dtype] = dtype_of(dtype)
        is_padded = chosen is not None and not is_selected
        return Access(operand, self._dtypes[dtype], *pattern, is_padded, is_selected), parts

    def _strided(self, addresses: Array, size: int, pointer: Tagged) -> patterns.Pattern | None:
        offsets, key = addresses - addresses[:1], (pointer.tag.operand, addresses.size, size)
        latest = self._patterns.get(key)
        if latest is None or not (latest[0] == offsets).all():
            latest = self._patterns[key] = offsets, patterns.strided(offsets // size)
        return latest[1]

    def _parts(
        self,
        name: str,
        pointer: Tagged,
        mask: Tagged | None,
        addresses: Array,
        lanes: Array | slice,
        size: int,
        is_dense: bool,
    ) -> Iterator[_Part]:
        """Lanes that reach no tensor are left out, so they load `other` and store nothing."""
        while addresses.size:
            index, first = pointer.tag.operand, int(addresses[0])
            operand = self._operand_at(first) if index is None else self.operands[index]
            low, high = operand.storage.span if operand else (0, 0)
            ends = (first, addresses[-1]) if is_dense else (addresses.min(), addresses.max())
            if operand and low <= ends[0] and ends[1] + size <= high:
                offset = (first - low) // size
                dense = slice(offset, offset + addresses.size)
                yield _Part(operand, lanes, dense if is_dense else (addresses - low) // size, first)
                return
            inside = (addresses >= low) & (addresses + size <= high)
            lanes, is_dense = np.arange(pointer.array.size)[lanes], False
            if operand and inside.any():
                reached = addresses[inside]
                yield _Part(operand, lanes[inside], (reached - low) // size, int(reached[0]))
            addresses, lanes = addresses[~inside], lanes[~inside]
            if index is not None or not inside.any():
                if not self._is_assumed(pointer, mask):
                    self._report_outside(name, operand, int(addresses[0]), size)
                return

    def _operand_at(self, address: int) -> Operand | None:
        """A pointer that was made from an integer may reach a tensor that is no argument."""
        for operand in self.operands:
            if operand.storage.span[0] <= address < operand.storage.span[1]:
                return operand
        if not (block := self._device.memory.block_of(address)):
            return None
        whole = Tensor.at(block[0], UINT8, (block[1] - block[0],))
        self.operands.append(Operand(f"{block[0]:#x}", whole, whole, not self._device.timing_only))
        return self.operands[-1]

    def _name(self, instance: int) -> str:
        axes = 1 + max((axis for axis, n in enumerate(self.grid) if n > 1), default=0)
        ids = [int(i) for i in np.unravel_index(instance, self.grid)][:axes]
        return str(ids[0] if axes == 1 else tuple(ids))

    def _report(self, kind: str, message: str, start: int, size: int) -> None:
        source = self._recording.source
        finding = Hazard(kind, message, "GM", start, start + size, (source,))
        self.findings.setdefault((kind, source), finding)

    def _report_outside(self, name: str, operand: Operand | None, address: int, size: int) -> None:
        place, start = f"the address {address:#x}, which is in no tensor", address
        if operand:
            start = address - operand.view.address
            held = (operand.storage.span[1] - operand.view.address) // size
            place = f"element {start // size} of '{operand.name}', which holds {held}"
        message = (
            f"the {name} at {self._recording.source} of instance {self._name(self.instance)} "
            f"reaches {place}. Mask the lanes that lie outside it."
        )
        self._report("out-of-bounds", message, start, size)

    def _check_race(self, part: _Part, size: int) -> None:
        operand, own = part.operand, self.instance + 1
        if self.grid == (1, 1, 1):
            return
        if size not in operand.writers:
            # Zeroed pages cost the host nothing until they are touched.
            dtype = np.min_scalar_type(int(np.prod(self.grid)))
            operand.writers[size] = np.zeros(operand.storage.size_bytes // size, dtype)
        writers = operand.writers[size]
        earlier = writers[part.elements]
        if earlier.any() and (others := np.flatnonzero((earlier != 0) & (earlier != own))).size:
            lane, at = int(others[0]), part.elements
            element = at.start + lane if isinstance(at, slice) else int(at[lane])
            start = operand.storage.address + element * size - operand.view.address
            message = (
                f"instances {self._name(int(earlier[lane]) - 1)} and {self._name(self.instance)} "
                f"both store element {start // size} of '{operand.name}' "
                f"({self._recording.source}), in no fixed order. Give each its own, "
                "or use an atomic."
            )
            self._report("write-after-write", message, start, size)
        writers[part.elements] = own
