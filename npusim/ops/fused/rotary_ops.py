"""The forms of rotary position embedding that serving uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor
from npusim.kernels.elementwise.gates import rotated_pairs
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused.hosted import (
    Hosted,
    Read,
    hosted,
    one_of,
    require_within,
    same_dtype,
    stand_in,
    timed_as,
)
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.ops.registry import op

_MODES = ("half", "interleave")


def rotated(x: Array, cos: Array, sin: Array, mode: int = 0) -> Any:
    return x * cos + rotated_pairs(x, mode) * sin


def unzipped(x: Array) -> Array:
    return np.concatenate([x[..., ::2], x[..., 1::2]], -1)


def _check(name: str, x: Tensor, cos: Tensor, sin: Tensor) -> None:
    same_dtype(**{name: x}, cos=cos, sin=sin)
    checks.require_shape("sin", sin, cos.shape)
    fits = cos.ndim == x.ndim and cos.shape[-1] == x.shape[-1] and x.shape[-1] % 2 == 0
    cause = f"cos has shape {list(cos.shape)}, which does not fit {name}, {list(x.shape)}"
    checks.require(fits and checks.broadcast_shape(x, cos) == x.shape, cause)


@op_with_out("aclnnInterleaveRope", npu="npu_interleave_rope")
def interleave_rope(plan: Plan, x: Tensor, cos: Tensor, sin: Tensor) -> Hosted:
    """Moves the even features before the odd ones, and rotates the halves."""
    _check("x", x, cos, sin)
    out = plan.output(x.shape, x.dtype)
    plan.launch("InterleaveRope", [contiguous(plan, t) for t in (x, cos, sin)], [out])
    return hosted(plan, [out], lambda read: [rotated(unzipped(read(x)), read(cos), read(sin))])


@op("aclnnApplyRotaryPosEmb", npu="npu_apply_rotary_pos_emb")
def rotate_both(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    cos: Tensor,
    sin: Tensor,
    layout: str = "BSND",
    rotary_mode: str = "half",
) -> Hosted:
    """In place. Mode "quarter" rotates each half of a head on its own."""
    one_of("layout", layout, ("BSND", "BSH", "SBND", "BNSD", "TND"))
    one_of("rotary_mode", rotary_mode, (*_MODES, "quarter"))
    _check("query", query, cos, sin)
    _check("key", key, cos, sin)
    checks.require(bool(query.elements) == bool(key.elements), "only one of query and key is empty")
    parts = 2 if rotary_mode == "quarter" else 1
    checks.require(query.shape[-1] % (2 * parts) == 0, "a head must have four equal quarters")
    inputs = [contiguous(plan, t) for t in (query, key, cos, sin)]
    plan.launch("ApplyRotaryPosEmb", inputs, inputs[:2])

    def compute(read: Read) -> list[Array]:
        q, k, *angles = (read(t).reshape(*t.shape[:-1], parts, -1) for t in (query, key, cos, sin))
        return [rotated(x, angles[0], angles[1], rotary_mode == "interleave") for x in (q, k)]

    return hosted(plan, [query, key], compute)


@op_with_out("aclnnRopeWithSinCosCache", npu="npu_mrope")
def rotate_by_position(
    plan: Plan,
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    cos_sin_cache: Tensor,
    head_size: int,
    *,
    mrope_section: Sequence[int] = (),
    rotary_mode: str = "half",
    cache_mode: str = "default",
    in_place: bool = False,
) -> Hosted:
    """Each row of the cache has a position's cosines and then its sines.

    With sections, `positions` has a row for each, and they share out the frequencies.
    """
    one_of("rotary_mode", rotary_mode, _MODES)
    checks.require(
        cache_mode in ("default", "interleave"),
        f"cache_mode only support default or interleave, not {cache_mode!r}",
    )
    same_dtype(query=query, key=key)
    tokens, width = query.shape[0], cos_sin_cache.shape[1]
    sections = list(mrope_section) if any(mrope_section) else [width // 2]
    checks.require(
        min(sections) >= 0 and 2 * sum(sections) == width <= head_size,
        f"the cache's {width} columns must be twice the sections, and fit a head",
    )
    checks.require(
        positions.elements == len(sections) * tokens,
        f"positions must have {len(sections)} for each of {tokens} tokens",
    )
    for name, x in (("query", query), ("key", key)):
        checks.require(
            x.shape[0] == tokens and x.elements % (max(1, tokens) * head_size) == 0,
            f"{name} is not {tokens} tokens with heads of {head_size}",
        )
    results = [t if in_place else plan.output(t.shape, t.dtype) for t in (query, key)]
    if tokens:
        heads = [
            stand_in(plan, t, (tokens, t.elements // tokens // head_size, head_size))
            for t in results
        ]
        angles = stand_in(plan, cos_sin_cache, (tokens, width // 2))
        plan.launch("ApplyRotaryPosEmb", [*heads, angles, angles], heads)
    timed_as(plan, "ApplyRotaryPosEmb")

    def compute(read: Read) -> list[Array]:
        places, columns = read(positions).reshape(len(sections), tokens), np.arange(width // 2)
        require_within("positions", places, cos_sin_cache.shape[0])
        owners = np.arange(len(sections)).repeat(sections)
        if cache_mode == "interleave":
            turns = columns % len(sections)
            owners = np.where(columns // len(sections) < np.take(sections, turns), turns, 0)
        mode, table = _MODES.index(rotary_mode), read(cos_sin_cache)
        halves = (table[places[owners].T, columns + at][:, None] for at in (0, width // 2))
        cos, sin = (half.repeat(2, -1) if mode else np.tile(half, 2) for half in halves)
        values = [np.array(read(x)).reshape(tokens, -1, head_size) for x in (query, key) if tokens]
        for x in values:
            x[..., :width] = rotated(x[..., :width], cos, sin, mode)
        return values or [cos, cos]

    return hosted(plan, results, compute)
