"""Attention over sequences of any length: layouts, masks, one launch for all, and the weights."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor
from npusim.ops.call_plan import Plan
from npusim.ops.fused.hosted import Read, unmodelled

UNLIMITED = 2**31 - 1
# The mask that stands for a triangle or a band of any size.
_COMPRESSED = (2048, 2048)


def arranged(name: str, tensor: Tensor, layout: str, heads: int) -> Tensor:
    """As [batch, head, position, feature]. Sequences that lie end to end are one batch."""
    require(
        tensor.ndim == len(layout), f"{name} has shape {list(tensor.shape)}, which is not {layout}"
    )
    if "H" in layout:
        width, step = tensor.shape[-1], tensor.strides[-1]
        require(heads > 0 and width % heads == 0, f"{name} has {width} features, not {heads} heads")
        shape = (*tensor.shape[:-1], heads, width // heads)
        tensor = tensor.view(shape, (*tensor.strides[:-1], step * shape[-1], step))
        layout = layout.replace("H", "ND")
    if "T" in layout:
        tensor, layout = tensor.expand((1, *tensor.shape)), "B" + layout.replace("T", "S")
    return tensor.permute(*map(layout.index, "BNSD"))


def shape_in(layout: str, shape: Shape) -> Shape:
    """The inverse of `arranged`, for a shape."""
    sizes = dict(zip("BNSD", shape, strict=True)) | {"T": shape[2], "H": shape[1] * shape[3]}
    return tuple(sizes[axis] for axis in layout)


class Span(NamedTuple):
    """The positions of one sequence."""

    batch: int
    start: int
    length: int

    def of(self, tensor: Tensor) -> Tensor:
        """Its [head, position, feature]."""
        return tensor.select(0, self.batch).narrow(1, self.start, self.length)

    @property
    def place(self) -> tuple[int, slice, slice]:
        return self.batch, slice(None), slice(self.start, self.start + self.length)


def packed_spans(name: str, ends: Sequence[int], tokens: int) -> list[Span]:
    """Zeros at the end of the list stand for sequences that take no part."""
    require(ends, f"sequences that lie end to end need {name}")
    last = max(ends)
    ends = [end or last * any(ends[:n]) for n, end in enumerate(ends)]
    is_valid = sorted([0, *ends, tokens]) == [0, *ends, tokens]
    require(is_valid, f"{name} must give where each sequence ends, in order, up to {tokens}")
    return [Span(0, start, end - start) for start, end in pairwise([0, *ends])]


def padded_spans(name: str, lengths: Sequence[int], batch: int, most: int) -> list[Span]:
    lengths = (list(lengths) * batch if len(lengths) == 1 else lengths or [most] * batch)[:batch]
    is_valid = len(lengths) == batch and all(0 <= length <= most for length in lengths)
    require(is_valid, f"{name} must give {batch} lengths, each at most {most}")
    return [Span(index, 0, length) for index, length in enumerate(lengths)]


class Masking(NamedTuple):
    """The vendor's sparse modes. A true element of `mask` hides a key."""

    mask: Tensor | None
    mode: int
    before: int
    after: int
    prefix: Sequence[int] = ()

    def check(self, batch: int, heads: int, queries: int, keys: int) -> "Masking":
        """With a mask that is read as [batch, head, query, key]."""
        mask = self.mask
        unmodelled("7 or 8", sparse_mode=self.mode in (7, 8))
        require(self.mode in range(7), f"sparse_mode is {self.mode}; use 0 to 6")
        if not mask:
            return self
        if self.mode in (2, 3, 4, 6):
            wanted = (3072, 2048) if self.mode == 6 else _COMPRESSED
            cause = f"with sparse_mode {self.mode}, atten_mask must have the shape {list(wanted)}"
            require(mask.shape[-2:] == wanted, cause)
            require(self.mode != 6 or len(self.prefix) == batch, "give a prefix for each sequence")
            return self
        if mask.ndim == 3 or (mask.ndim == 2 and queries == 1 and mask.shape[0] == batch):
            shape, strides = mask.shape, mask.strides
            ones = 4 - mask.ndim
            mask = mask.view(
                (shape[0], *(1,) * ones, *shape[1:]), (strides[0], *(0,) * ones, *strides[1:])
            )
        mask = mask.expand((1,) * (4 - mask.ndim) + mask.shape)
        fits = mask.shape[0] in (1, batch) and mask.shape[1] in (1, heads)
        scores = [batch, heads, queries, keys]
        cause = f"atten_mask has shape {list(mask.shape)}, which does not fit {scores}"
        require(fits and mask.shape[2] >= queries and mask.shape[3] >= keys, cause)
        return self._replace(mask=mask)

    def band(self, queries: int, keys: int) -> tuple[int, int]:
        """Query q sees the keys from q plus the first number to q plus the second."""
        shift = keys - queries
        bands = {0: (-self.before, self.after), 2: (-UNLIMITED, 0), 3: (-UNLIMITED, shift)}
        bands |= {4: (shift - self.before, shift + self.after), 6: bands[3]}
        return bands.get(self.mode if self.mask else 1, (-UNLIMITED, UNLIMITED))

    def hidden(self, read: Read, sequence: int, queries: int, keys: int) -> Array:
        """As [head or 1, query, key]."""
        (low, high), columns = self.band(queries, keys), np.arange(keys)
        ahead = columns - np.arange(queries)[:, None]
        hidden: Array = ((ahead < low) | (ahead > high))[None]
        if self.mask and self.mode == 6:
            hidden &= columns >= self.prefix[sequence]
        elif self.mask and self.mode in (0, 1, 5):
            own = read(self.mask)[sequence % self.mask.shape[0], :, :queries, :keys]
            hidden = hidden | (own != 0)
        return hidden

    def timed(self, plan: Plan, query: Tensor, keys: int) -> tuple[Tensor | None, int | None]:
        """The kernel's mask and diagonal."""
        mask, queries = self.mask, query.shape[2]
        low, high = self.band(queries, keys)
        if low > 1 - queries or self.prefix:
            plan.note("Keys before a window are timed as if seen, and a prefix as if it were not.")
        diagonal = high if high < keys - 1 else None
        if not mask or self.mode not in (0, 1, 5) or (mask.shape[2:] == _COMPRESSED and high == 0):
            return None, diagonal
        shape = min(mask.shape[0], query.shape[0]), mask.shape[1], queries, keys
        if mask.shape[2] < queries or mask.shape[3] < keys:
            return plan.temporary(shape, dt.BOOL), diagonal
        return mask._replace(dtype=dt.BOOL).view(shape, mask.strides), diagonal


def equal_batch(plan: Plan, queries: list[Span], keys: list[Span], is_packed: bool) -> Shape:
    """A count of equal sequences, and their two lengths, that make as much work as these."""
    require(
        len(queries) == len(keys), "the queries and the keys differ in their count of sequences"
    )
    pairs = [
        (q.length, k.length) for q, k in zip(queries, keys, strict=True) if q.length * k.length
    ]
    if len(set(pairs)) < 2:
        return (len(pairs), *pairs[0]) if pairs else (0, 0, 0)
    plan.note("Sequences of different lengths are timed as equal ones with as many scores in all.")
    tokens, cached = map(sum, zip(*pairs, strict=True))
    scores, count = sum(q * k for q, k in pairs), len(pairs)
    if is_packed:
        count = max(1, min(count, round(tokens * cached / scores)))
    length = tokens // count
    return count, length, round(scores / (count * length))


def batch_of(plan: Plan, tensor: Tensor, count: int, length: int, is_packed: bool) -> Tensor:
    """`count` sequences of `length` within a tensor. Packed ones overlap if they must."""
    (batch, heads, positions, features), strides = tensor.shape, tensor.strides
    if length > positions or (count > batch and not is_packed):
        return plan.temporary((count, heads, length, features), tensor.dtype)
    step = min(length, (positions - length) // max(1, count - 1)) * strides[2]
    return tensor.view(
        (count, heads, length, features), (step if is_packed else strides[0], *strides[1:])
    )


def softmax_parts(scores: Array, hidden: Array, sink: Any = None) -> tuple[Array, Array, Array]:
    """The weights, each row's peak, and its sum. A row that sees no key has no weight."""
    scores = np.where(hidden, -np.inf, scores)
    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    peak = peak if sink is None else np.maximum(peak, sink)
    shift = np.where(peak == -np.inf, 0, peak)
    weights = np.exp(scores - shift)
    total = weights.sum(-1, keepdims=True) + (0 if sink is None else np.exp(sink - shift))
    return weights / np.where(total == 0, 1, total), peak, total
