"""PyTorch's rules on overlap, for descriptors."""

from collections.abc import Sequence

from npusim.base.tensor import Tensor, bursts, overlaps


def overlap(a: Tensor, b: Tensor) -> bool:
    return a.origin == b.origin and overlaps(a, b)


def require_no_overlap(written: Tensor, read: Sequence[Tensor]) -> None:
    """Refuse the writes that PyTorch refuses."""
    if any(n > 1 and not stride for n, stride in zip(written.shape, written.strides, strict=True)):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )
    for tensor in read:
        if overlap(tensor, written) and _dense(tensor) and _dense(written):
            if tensor.span == written.span and tensor.strides == written.strides:
                continue
            raise RuntimeError(
                "unsupported operation: some elements of the input tensor and the written-to "
                "tensor refer to a single memory location. Please clone() the tensor before "
                "performing the operation."
            )


def _dense(tensor: Tensor) -> bool:
    return bursts(tensor.shape, tensor.strides)[0] == tensor.elements
