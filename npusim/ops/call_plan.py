"""What an op is given to plan its call with, and what it leaves: the programs to launch."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from npusim.base.dtypes import DType
from npusim.base.errors import NpusimWarning
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.spec import KernelSpec, Tiling, find_kernel
from npusim.product import Product
from npusim.program import Program
from npusim.trace.records import Basis, Values


@dataclass
class Plan:
    """One call being planned. An op checks its arguments, then launches kernels.

    The two allocators take a size in bytes and give an address.
    """

    product: Product
    allocate_output: Callable[[int], int]
    allocate_workspace: Callable[[int], int]
    tiling: Tiling = field(default_factory=Tiling)
    # Programs to use again for equal specs, which only a run without data can do.
    built: dict[KernelSpec, Builder] | None = None
    # Each program, and how far each of its operands (by origin) has moved since it was built.
    programs: list[tuple[Program, Mapping[int, int]]] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    temporaries: list[Tensor] = field(default_factory=list)
    basis: Basis = "modelled"
    # "host" says that the kernels give timing alone, and the caller supplies the values.
    values: Values = "schedule"
    notes: list[str] = field(default_factory=list)
    # What the trace calls a generic op, in place of its name in the registry.
    name: str = ""
    # The caller's tensors, which `output` hands out in order before it makes any.
    reserved: list[Tensor] = field(default_factory=list)
    has_warned: bool = False
    is_listed: bool = True

    def output(self, shape: Sequence[int], dtype: DType) -> Tensor:
        """A contiguous tensor that outlives the call."""
        if self.reserved:
            return self.reserved.pop(0)
        tensor = Tensor.at(self.allocate_output(prod(shape) * dtype.size_bytes), dtype, shape)
        self.outputs.append(tensor)
        return tensor

    def temporary(self, shape: Sequence[int], dtype: DType) -> Tensor:
        """A new tensor in the call's workspace."""
        tensor = Tensor.at(self.allocate_workspace(prod(shape) * dtype.size_bytes), dtype, shape)
        self.temporaries.append(tensor)
        return tensor

    def launch(
        self,
        kernel: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor | None],
        meaning: Any = None,
        **attributes: Hashable,
    ) -> None:
        """Add a kernel by its name, unless its outputs are all empty."""
        found, settings = find_kernel(kernel), tuple(attributes.items())
        if found.is_timing_only:
            self.values = "host"
        if any(outputs) and not any(tensor.elements for tensor in outputs if tensor):
            return
        spec = KernelSpec(found, tuple(inputs), tuple(outputs), settings, self.tiling, meaning)
        build, moves = self.built.get(spec) if self.built else None, {}
        if build is None:
            build = Builder(spec, self.product, self.tiling, self.temporary)
            found.build(build, *inputs, **attributes)
            if self.built is not None:
                self.built[spec] = build
        else:
            now = [*spec.operands, *(self.temporary(t.shape, t.dtype) for t in build.workspace)]
            pairs = zip([*build.spec.operands, *build.workspace], now, strict=True)
            moves = {old.origin: new.origin - old.origin for old, new in pairs}
        self.programs += [(program, moves) for program in build.programs]
        for assumption in build.notes:
            self.note(assumption)

    def warn(self, message: str) -> None:
        self.has_warned = True
        warnings.warn(message, NpusimWarning, stacklevel=2)

    def note(self, assumption: str) -> None:
        """Tell the user what the estimate assumes."""
        if assumption not in self.notes:
            self.notes.append(assumption)
