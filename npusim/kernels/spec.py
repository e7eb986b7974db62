"""The declared kernels, and the description of one launch of one."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

from npusim.base.errors import InputError, suggest
from npusim.base.lazy import import_all
from npusim.base.tensor import Tensor, placing

# Gets a `Builder`, the inputs in the order in which the vendor's kernel lists them, and the
# attributes by keyword. It refuses operands that make no sense with `require`.
Build = Callable[..., None]
_B = TypeVar("_B", bound=Build)


@dataclass(frozen=True, eq=False)
class Kernel:
    """One kernel of the vendor's library. Kernels of one `kernel_class` behave alike on a chip."""

    name: str
    kernel_class: str
    build: Build
    # Its program computes no values, so whoever launches it must supply them.
    is_timing_only: bool


_KERNELS: dict[str, Kernel] = {}


def kernel(*types: str, timing_only: bool = False, kernel_class: str = "") -> Callable[[_B], _B]:
    """Declare kernels that one function builds, in the class that its folder names.

    Each of `types` is one kernel: its name, then the profiler's other types for it, as in
    "SoftmaxV2 Softmax".
    """

    def declare(build: _B) -> _B:
        own_class = kernel_class or build.__module__.split(".")[2]
        for names in map(str.split, types):
            assert _KERNELS.keys().isdisjoint(names), f"one of {names} is declared twice"
            _KERNELS.update(dict.fromkeys(names, Kernel(names[0], own_class, build, timing_only)))
        return build

    return declare


@cache
def all_kernels() -> dict[str, Kernel]:
    """By every profiler type. A new file under `npusim.kernels` is found without being listed."""
    import_all("npusim.kernels")
    return _KERNELS


def find_kernel(name: str) -> Kernel:
    kernels = all_kernels()
    if name not in kernels:
        raise InputError(f"unknown kernel '{name}'. {suggest(name, kernels)}")
    return kernels[name]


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
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True, eq=False)
class KernelSpec:
    """One launch. Specs are equal if they take the same time from the same state of L2."""

    kernel: Kernel
    # None stands for an optional operand that is left out.
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor | None, ...]
    attributes: tuple[tuple[str, Hashable], ...] = ()
    tiling: Tiling = field(default_factory=Tiling)
    # The NumPy function of a kernel that serves many ops, with its scalar operands bound. It
    # decides values and never times, so it is not compared.
    meaning: Any = None

    @property
    def operands(self) -> list[Tensor]:
        return [tensor for tensor in (*self.inputs, *self.outputs) if tensor]

    @cached_property
    def _identity(self) -> Hashable:
        layouts = placing((*self.inputs, *self.outputs))
        return self.kernel, len(self.inputs), layouts, self.attributes, self.tiling

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KernelSpec) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)
