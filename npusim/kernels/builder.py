"""What an op is given to plan with, and what it leaves: a list of kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from math import prod

from npusim.base.dtypes import DType
from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.product import Product
from npusim.program import Program
from npusim.trace.records import Basis, Values


@dataclass(frozen=True)
class Tiling:
    """A caller's choices, in place of the op's own."""

    tile_elements: int | None = None
    buffers: int | None = None
    cores: int | None = None

    def __post_init__(self) -> None:
        for name, value in self.chosen().items():
            if type(value) is not int or value < 1:
                raise InputError(f"{name} must be a whole number above zero, not {value!r}")

    def chosen(self) -> dict[str, int]:
        return {f.name: v for f in fields(self) if (v := getattr(self, f.name)) is not None}


@dataclass
class Plan:
    """One call being planned. An op checks its arguments, then appends to `kernels`.

    The two allocators take a size in bytes and give an address.
    """

    product: Product
    allocate_output: Callable[[int], int]
    allocate_workspace: Callable[[int], int]
    tiling: Tiling = field(default_factory=Tiling)
    kernels: list[Program] = field(default_factory=list)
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

    def cores(self, available: int) -> int:
        """The most cores that a kernel may use."""
        if (self.tiling.cores or 0) > available:
            raise InputError(
                f"cores is {self.tiling.cores}, but {self.product.name} has {available} for this op"
            )
        return self.tiling.cores or available

    def note(self, assumption: str) -> None:
        """Tell the user what the estimate assumes."""
        if assumption not in self.notes:
            self.notes.append(assumption)
