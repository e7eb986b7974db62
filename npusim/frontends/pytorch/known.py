"""Which values a timing-only run keeps: those of small index and mask tensors.

Small float tensors computed from constants are tracked too, as masks pass through them, but a
strict run reads only integer and boolean tensors.
"""

import torch

from npusim.base.errors import NoDataError
from npusim.frontends import stand_in_reads
from npusim.frontends.pytorch.tensor_storage import block_of

_INDEX_DTYPES = (torch.bool, torch.uint8, torch.int32, torch.int64)
_MOST_INDEX_ELEMENTS = 1 << 22
_MOST_OTHER_ELEMENTS = 1 << 16
LEAST_WEIGHTS = 1 << 20


def is_index(tensor: torch.Tensor) -> bool:
    return not (tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def is_small(tensor: torch.Tensor) -> bool:
    """Whether the whole block of an npu tensor is small enough to keep."""
    most = _MOST_INDEX_ELEMENTS if tensor.dtype in _INDEX_DTYPES else _MOST_OTHER_ELEMENTS
    return block_of(tensor).size_bytes <= most * tensor.dtype.itemsize


def is_weight_sized(tensor: torch.Tensor) -> bool:
    return tensor.numel() >= LEAST_WEIGHTS


def is_known(*tensors: torch.Tensor) -> bool:
    return all(block_of(tensor).known or not tensor.numel() for tensor in tensors)


def is_exact(*tensors: torch.Tensor) -> bool:
    """Whether the values are known, and owe nothing to stand-ins."""
    return is_known(*tensors) and not any(block_of(tensor).stand_in for tensor in tensors)


def mark(written: torch.Tensor, is_kept: bool, *read: torch.Tensor) -> None:
    """Say whether the values just written were kept, and from what they were computed."""
    block = block_of(written)
    remains = block.stand_in and written.nbytes < block.size_bytes
    block.stand_in = is_kept and (remains or not is_exact(*read))
    block.known = is_kept


def can_keep(written: torch.Tensor) -> bool:
    """Whether the block is known once known values are written to this view of it."""
    block = block_of(written)
    return is_small(written) and (block.known or written.nbytes == block.size_bytes)


def worth_keeping(uploaded: torch.Tensor) -> bool:
    """Whether a small CPU tensor is an index, a mask or a single number."""
    return (
        is_index(uploaded)
        or uploaded.numel() == 1
        or bool(((uploaded == 0) | (uploaded == 1)).all())
    )


def require_values(tensor: torch.Tensor) -> None:
    kept = is_index(tensor) and is_known(tensor)
    device = block_of(tensor).device
    if device.timing_only and tensor.numel() and not (kept or stand_in_reads.are_allowed(device)):
        raise NoDataError(
            f"a timing-only run holds no values for this {tensor.dtype} tensor of shape "
            f"{list(tensor.shape)}: it keeps only small integer and boolean tensors that do not "
            "depend on weights or activations. Run without --timing-only to read it. "
            "npusim exec and npusim.install give a stand-in, unless they are strict"
        )
