"""PyTorch's rules on strides and overlap, for descriptors."""

from collections.abc import Sequence

from npusim.base.tensor import Shape, Tensor, bursts, overlaps


def memory_order(tensors: Sequence[Tensor]) -> Shape | None:
    """The axes from outermost to innermost, by the first tensor that can tell; None if as given."""
    if all(tensor.is_contiguous for tensor in tensors):
        return None
    ndim = max(tensor.ndim for tensor in tensors)
    strides = [t.expand((1,) * (ndim - t.ndim) + t.shape).strides for t in tensors]
    order = list(reversed(range(ndim)))
    # An insertion sort, since two axes must keep their order if no tensor has both.
    for start in range(1, ndim):
        here = start
        for there in reversed(range(start)):
            pairs = ((own[order[there]], own[order[here]]) for own in strides)
            excess = next((a - b for a, b in pairs if a and b and a != b), 0)
            if excess < 0:
                break
            if excess > 0:
                order[there], order[here], here = order[here], order[there], there
    order.reverse()
    return None if order == sorted(order) else tuple(order)


def in_order(tensor: Tensor, order: Shape | None) -> Tensor:
    if order is None or not tensor.ndim:
        return tensor
    missing = len(order) - tensor.ndim
    padded = tensor.view((1,) * missing + tensor.shape, (0,) * missing + tensor.strides)
    return padded.permute(*order)


def restored(tensor: Tensor, order: Shape | None) -> Tensor:
    """The inverse of `in_order`."""
    return tensor if order is None else tensor.permute(*map(order.index, range(len(order))))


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
