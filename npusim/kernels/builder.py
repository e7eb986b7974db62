"""What a kernel is given to build its program with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from npusim.base.dtypes import DType
from npusim.base.errors import InputError, require
from npusim.base.tensor import Tensor
from npusim.kernels.spec import KernelSpec, Tiling, all_kernels
from npusim.product import Product
from npusim.program import BlockGroup, Buffer, Hop, Program
from npusim.program.programs import Unit

TILING_NOTE = "The vendor's tiling of this kernel is not published; tiles fill the buffer."


def no_values(*_: object) -> None:
    """The meaning of an instruction that is only timed."""


@dataclass
class Builder:
    """One spec being built. Most kernels add one program; a few run in stages."""

    spec: KernelSpec
    product: Product
    tiling: Tiling
    allocate: Callable[[Sequence[int], DType], Tensor]
    programs: list[Program] = field(default_factory=list)
    workspace: list[Tensor] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _taken: set[int] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.spec.kernel.name

    @property
    def label(self) -> str:
        """What the trace calls it: the stand-in for unmodelled kernels takes their names."""
        return str(dict(self.spec.attributes).get("label", self.name))

    @property
    def meaning(self) -> Any:
        return self.spec.meaning or no_values

    @property
    def copies(self) -> int:
        """How many tiles of an operand are in the buffer at once."""
        return self.tiling.buffers or 2

    @property
    def outputs(self) -> list[Tensor]:
        return [tensor for tensor in self.spec.outputs if tensor]

    @property
    def out(self) -> Tensor:
        require(self.outputs, "no output is recorded")
        return self.outputs[0]

    def result(self, shape: Sequence[int], dtype: DType) -> Tensor:
        """The next dense output of this size. One that a profile leaves out goes to workspace."""
        for index, tensor in enumerate(self.outputs):
            if index not in self._taken and tensor.size_bytes == prod(shape) * dtype.size_bytes:
                self._taken.add(index)
                return tensor._replace(dtype=dtype).view(tuple(shape))
        return self.temporary(shape, dtype)

    def temporary(self, shape: Sequence[int], dtype: DType) -> Tensor:
        self.workspace.append(self.allocate(shape, dtype))
        return self.workspace[-1]

    def cores(self, unit: Unit = "vector") -> int:
        """The most blocks that the kernel may use."""
        available = self.product.blocks(unit)
        if (self.tiling.cores or 0) > available:
            raise InputError(
                f"cores is {self.tiling.cores}, but {self.product.name} has {available} for this op"
            )
        return self.tiling.cores or available

    def note(self, assumption: str) -> None:
        """Tell the user what the estimate assumes."""
        self.notes.append(assumption)

    def add(
        self,
        unit: Unit,
        groups: Sequence[BlockGroup],
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        buffers: Sequence[Buffer] = (),
        tiles: int = 0,
        hops: Sequence[Hop] = (),
    ) -> None:
        key, kernel = (self.spec, len(self.programs)), self.spec.kernel
        parts = unit, groups, inputs, outputs, buffers
        # An op with no model takes any constants that a product gives under its name.
        is_unknown = kernel.kernel_class == "generic" and self.label not in all_kernels()
        name = self.label if is_unknown else kernel.name
        self.programs.append(
            Program(self.label, *parts, key, tiles, name, kernel.kernel_class, hops=hops)
        )
