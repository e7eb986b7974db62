"""How an aten op is turned into calls of the ops in `npusim.ops`.

An op names its aten overloads, and gets their arguments as they are. Where they need more, a
function takes over, for all of an op's overloads or for some:

    @translates("aclnnEmbedding")
    def embedding(launch: Launcher, weight: Tensor, indices: Tensor, *for_backward: Any) -> Any:
        return launch.attempt("aclnnEmbedding", weight, indices, out=launch.out)

The function gets a `Launcher`, then the aten arguments as PyTorch passes them: by position, with
keyword-only ones by name, and trailing defaults left out. Npu tensors arrive as descriptors and
dtypes as DTypes; `device`, `layout` and `pin_memory` are dropped. Where the schema says Tensor, a
pointwise op may get a Python number, in any position. It returns a descriptor, a tuple or list of
them, or NotImplemented (before launching anything) for the generic op. The result may be any view
of what was launched; it must have PyTorch's shape and dtype. Other outputs are freed.

Name only the functional overload: its in-place and `out=` forms use the same function, with
`launch.out` set. A function that ignores `launch.out` costs a copy, and is still right. An op with
no functional form, or a different one in place, can be named itself (`aten.fill_.Scalar`).

An op that PyTorch would decompose, such as `aten.linear`, is translated when no gradient is needed,
and decomposed otherwise or on NotImplemented.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

import torch

from npusim.base.dtypes import DType
from npusim.base.errors import OutOfMemoryError, RefusedError, UnsupportedError
from npusim.base.tensor import Tensor
from npusim.device import Device
from npusim.frontends.pytorch.labels import call
from npusim.frontends.pytorch.tensor_storage import OUR_DTYPES
from npusim.ops.registry import Op, find_op

aten: Any = torch.ops.aten
Translation = Callable[..., Any]
_T = TypeVar("_T", bound=Translation)
TRANSLATIONS: dict[Any, Translation] = {}


class Launcher:
    """Calls ops on behalf of one aten op.

    `out` is where an in-place or `out=` form wants its result (a list, if it has several), or None.
    """

    def __init__(self, device: Device, out: Any = None) -> None:
        self.device, self.product, self.out = device, device.product, out
        # The addresses of the blocks that were allocated, and that no torch tensor owns yet.
        self.loose: set[int] = set()
        # Why the chip would refuse the last attempt, if it would.
        self.unsupported: UnsupportedError | None = None
        self.last_op = ""

    def __enter__(self) -> "Launcher":
        return self

    def __exit__(self, *error: object) -> None:
        for address in self.loose:
            self.device.memory.free(address)

    def __call__(self, op: str, /, *args: Any, **kwargs: Any) -> Any:
        result = call(self.device, op, *args, **kwargs)
        self.last_op = op
        self.loose.update(tensor.origin for tensor in self.device.last_call.outputs)
        return result

    def attempt(self, op: str, /, *args: Any, **kwargs: Any) -> Any:
        """NotImplemented if the op refuses: PyTorch then computes it, or gives its own error.

        A dtype or rank that the chip refuses is raised later, unless the translation finds a way.
        """
        try:
            return self(op, *args, **kwargs)
        except OutOfMemoryError:
            raise
        except RefusedError as error:
            self.unsupported = error if isinstance(error, UnsupportedError) else None
            return NotImplemented

    def empty(self, shape: Sequence[int], dtype: DType) -> Tensor:
        """A new tensor, to return or to use as a temporary."""
        tensor = self.device.empty(shape, dtype)
        self.loose.add(tensor.origin)
        return tensor

    @property
    def default_dtype(self) -> DType:
        return OUR_DTYPES[torch.get_default_dtype()]


@cache
def find_overload(name: str) -> Any:
    """An aten overload by name, such as "pow.Scalar" or "aten::mm"."""
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def other_forms(op: Any) -> Iterator[Any]:
    """The in-place and `out=` overloads that take the same arguments as a functional one."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    if op._schema.is_mutable:
        return
    for packet in (op.overloadpacket, getattr(aten, f"{op.overloadpacket.__name__}_", None)):
        for name in packet.overloads() if packet else ():
            form = getattr(packet, name)
            dispatched = torch._C._dispatch_has_kernel(form.name())
            if dispatched and form._schema.is_mutable and inputs(form) == inputs(op):
                yield form


def translates(*targets: Any) -> Callable[[_T], _T]:
    """Register a translation for aten overloads, or by an op's name for all that it has."""

    def register(function: _T) -> _T:
        for target in targets:
            is_name = isinstance(target, str)
            for overload in map(find_overload, find_op(target).aten) if is_name else [target]:
                TRANSLATIONS[overload] = function
        return function

    return register


def pass_through(op: Op, launch: Launcher, /, *args: Any, **kwargs: Any) -> Any:
    """If `launch.out` does not suit the op, the result goes to a new tensor."""
    if launch.out is not None and "out" in op.signature.parameters:
        result = launch.attempt(op.name, *args, **kwargs, out=launch.out)
        if result is not NotImplemented:
            return result
    return launch.attempt(op.name, *args, **kwargs)
