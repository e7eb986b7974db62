"""Add, pow and foreach addcdiv."""

from typing import Any

from npusim.base.tensor import Number, Tensor
from npusim.frontends.pytorch.translation import Launcher, translates
from npusim.ops.aclnn.foreach import MAX_TENSORS
from npusim.ops.promotion import CORE_FLOATS


@translates("aclnnAdd", "aclnnAdds")
def add(launch: Launcher, self: Tensor | Number, other: Tensor | Number, alpha: Number = 1) -> Any:
    if not isinstance(self, Tensor):
        if alpha != 1:
            return NotImplemented
        self, other = other, self
    assert isinstance(self, Tensor)
    if self.dtype.kind == "bool" and type(alpha) is int and alpha == 1:
        alpha = True
    name = "Add" if isinstance(other, Tensor) else "Adds"
    if launch.out == self:
        return launch(f"aclnnInplace{name}", self, other, alpha)
    return launch(f"aclnn{name}", self, other, alpha, launch.out or _default(launch, self, other))


@translates("aclnnPowTensorScalar")
def power(launch: Launcher, self: Tensor, exponent: Number) -> Any:
    if self.dtype.kind == "int" and isinstance(exponent, int) and exponent < 0:
        raise RuntimeError("Integers to negative integer powers are not allowed.")
    if launch.out == self:
        return launch("aclnnInplacePowTensorScalar", self, exponent)
    out = launch.out or _default(launch, self, exponent)
    return launch("aclnnPowTensorScalar", self, exponent, out)


def _default(launch: Launcher, tensor: Tensor, other: Tensor | Number) -> Tensor | None:
    """An output of PyTorch's default dtype, where that is what a float scalar leads to."""
    promoted = isinstance(other, float) and tensor.dtype.kind in ("bool", "int")
    return launch.empty(tensor.shape, launch.default_dtype) if promoted else None


@translates("aclnnForeachAddcdivScalar")
def foreach_addcdiv(
    launch: Launcher, self: list[Tensor], x2: list[Tensor], x3: list[Tensor], value: Number = 1
) -> Any:
    alike = len(self) == len(x2) == len(x3) and all(
        a.shape == b.shape == c.shape and a.dtype is b.dtype is c.dtype is self[0].dtype
        for a, b, c in zip(self, x2, x3, strict=True)
    )
    supported = self and self[0].dtype in CORE_FLOATS
    if not alike or not supported or "Foreach" not in launch.product.library.kernels:
        return NotImplemented
    results = []
    for start in range(0, len(self), MAX_TENSORS):
        part = slice(start, start + MAX_TENSORS)
        out = launch.out and launch.out[part]
        results += launch("aclnnForeachAddcdivScalar", self[part], x2[part], x3[part], value, out)
    return results
