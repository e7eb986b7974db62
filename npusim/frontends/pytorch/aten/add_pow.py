"""Add and pow."""

from typing import Any

from npusim.base.tensor import Number, Tensor
from npusim.frontends.pytorch.translation import Launcher, translates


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
