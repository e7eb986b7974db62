"""Writing keys and values to their caches, and reading them back."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor, ceil_div
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused import narrow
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
from npusim.ops.fused.norm_quant_ops import normalised
from npusim.ops.fused.rotary_ops import rotated, unzipped
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.ops.registry import op
from npusim.program.buffers import BLOCK_BYTES


def _writer(name: str, slots: Array, rows: Array, is_blocked: bool) -> Callable[[Array], None]:
    """For a cache of [page, position, ...], or [page, block, position, feature] if `is_blocked`.

    A negative slot marks a token that is not kept.
    """

    def write(cache: Array) -> None:
        cache, kept = cache.swapaxes(1, 2) if is_blocked else cache, slots >= 0
        require_within(name, slots[kept], prod(cache.shape[:2]))
        cache[np.divmod(slots[kept], cache.shape[1])] = rows[kept].reshape(-1, *cache.shape[2:])

    return write


def _write(
    plan: Plan,
    kernel: str,
    pairs: dict[str, tuple[Tensor, Tensor]],
    slots: Tensor,
    is_blocked: bool,
) -> Hosted:
    for name, (new, cache) in pairs.items():
        same_dtype(**{name: new, f"{name}_cache": cache})
        width = cache.shape[1 if is_blocked else 2] * cache.shape[3]
        cause = f"{name} must have its cache's {width} elements for each of {slots.elements} slots"
        checks.require(new.shape[0] == slots.elements and prod(new.shape[1:]) == width, cause)
    news, caches = ([pair[n] for pair in pairs.values()] for n in (0, 1))
    if slots.elements:
        dense: list[Tensor | None] = [contiguous(plan, t) for t in news]
        held: list[Tensor | None] = [
            stand_in(plan, c, (max(c.elements, n.elements),)) for n, c in pairs.values()
        ]
        inputs = [dense[0], held[0], slots, *dense[1:], *held[1:]]
        plan.launch(
            kernel, inputs if kernel == "ScatterPaKvCache" else [*dense, *held, slots], held
        )
    return hosted(
        plan,
        caches,
        lambda read: [_writer("the slots", read(slots), read(t), is_blocked) for t in news],
    )


@op("aclnnScatterPaKvCache", npu="npu_scatter_pa_kv_cache")
def scatter_cache(
    plan: Plan,
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    *,
    cache_mode: str | None = "PA_NZ",
) -> Hosted:
    """Writes each token to its slot, in place."""
    one_of("cache_mode", cache_mode, ("PA_NZ", "Norm", None))
    # Scripts leave the mode out for plain caches too, whose shapes tell them apart.
    is_blocked = cache_mode == "PA_NZ" and key_cache.shape[2:] != key.shape[1:]
    pairs = {"key": (key, key_cache), "value": (value, value_cache)}
    return _write(plan, "ScatterPaKvCache", pairs, slot_mapping, is_blocked)


@op("aclnnScatterPaCache", npu="npu_scatter_pa_cache")
def scatter_keys(plan: Plan, key: Tensor, slot_mapping: Tensor, *, key_cache: Tensor) -> Hosted:
    return _write(plan, "ScatterPaKvCache", {"key": (key, key_cache)}, slot_mapping, False)


@op("aclnnReshapeAndCache", npu="_npu_reshape_and_cache")
def reshape_and_cache(
    plan: Plan,
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_indices: Tensor,
) -> Hosted:
    pairs = {"key": (key, key_cache), "value": (value, value_cache)}
    return _write(
        plan, "ReshapeAndCache", pairs, slot_indices, key_cache.shape[2:] != key.shape[1:]
    )


@op("aclnnGatherPaKvCache", npu="npu_gather_pa_kv_cache")
def gather_cache(
    plan: Plan,
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    seq_offset: Tensor | None = None,
    is_seq_lens_cumsum: bool = False,
) -> Hosted:
    """Copies the sequences, end to end, into `key` and `value`. Matrices mean blocked caches."""
    is_blocked, batch = key.ndim == 2, block_tables.shape[0]
    checks.require_shape("seq_lens", seq_lens, (batch + is_seq_lens_cumsum,))
    checks.require(
        not seq_offset or seq_offset.shape == (batch,), f"seq_offset must have {batch} elements"
    )
    caches = [t.permute(0, 2, 1, 3) if is_blocked else t for t in (key_cache, value_cache)]
    for name, cache, out in zip(("key", "value"), caches, (key, value), strict=True):
        same_dtype(**{name: out, f"{name}_cache": cache})
        checks.require(
            prod(out.shape[1:]) == prod(cache.shape[2:]), f"{name} does not fit its cache"
        )
    is_alike = caches[0].shape[:2] == caches[1].shape[:2] and key.shape[0] == value.shape[0]
    checks.require(is_alike, "keys and values must have the same pages and as many tokens")
    reads = [stand_in(plan, c, (t.elements,)) for c, t in ((key_cache, key), (value_cache, value))]
    plan.launch("Generic", [*reads, block_tables], [key, value], label="GatherPaKvCache")
    timed_as(plan, "one pass over the tokens")

    def compute(read: Read) -> list[Any]:
        lengths, size = (
            np.diff(read(seq_lens)) if is_seq_lens_cumsum else read(seq_lens),
            caches[0].shape[1],
        )
        require_within("seq_lens", lengths, block_tables.shape[1] * size + 1)
        owners = np.arange(batch).repeat(lengths)[: key.shape[0]]
        places = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
        columns = places // size + (read(seq_offset)[owners] // size if seq_offset else 0)
        require_within("seq_offset and seq_lens, in pages,", columns, block_tables.shape[1])
        pages = read(block_tables)[owners, columns]
        require_within("block_tables", pages, key_cache.shape[0])

        def filler(cache: Tensor) -> Callable[[Array], None]:
            rows = read(cache)[pages, places % size]
            return lambda out: out.__setitem__(slice(len(rows)), rows.reshape(-1, *out.shape[1:]))

        return list(map(filler, caches))

    return hosted(plan, [key, value], compute)


@op_with_out("aclnnKvRmsNormRopeCache", npu="npu_kv_rmsnorm_rope_cache")
def norm_rope_cache(
    plan: Plan,
    kv: Tensor,
    gamma: Tensor,
    cos: Tensor,
    sin: Tensor,
    index: Tensor,
    k_cache: Tensor,
    ckv_cache: Tensor,
    *,
    k_rope_scale: Tensor | None = None,
    c_kv_scale: Tensor | None = None,
    k_rope_offset: Tensor | None = None,
    c_kv_offset: Tensor | None = None,
    epsilon: float = 1e-5,
    cache_mode: str = "Norm",
    is_output_kv: bool = False,
) -> Hosted:
    """Normalises the latent part of each token, rotates the rest, and writes both to their caches.

    Gives the two caches, and then the two parts, which are zeros unless `is_output_kv`.
    """
    one_of("cache_mode", cache_mode, ("Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"))
    same_dtype(kv=kv, gamma=gamma, cos=cos, sin=sin)
    (batch, heads, tokens, width), latent = kv.shape, gamma.elements
    rope, caches = width - latent, (k_cache, ckv_cache)
    checks.require(
        heads == 1 and rope > 0 and rope % 2 == 0,
        "kv must have one head, longer than gamma by an even count",
    )
    for name, table in (("cos", cos), ("sin", sin)):
        one_of(f"the shape of {name}", table.shape, ((batch, 1, tokens, rope), (batch, 1, 1, rope)))
    terms = (k_rope_scale, k_rope_offset), (c_kv_scale, c_kv_offset)
    for name, cache, n, (scale, offset) in zip(
        ("k_cache", "ckv_cache"), caches, (rope, latent), terms, strict=True
    ):
        checks.require_shape(name, cache, (*k_cache.shape[:3], n))
        dtype = dt.INT8 if scale else kv.dtype
        checks.require(
            cache.is_contiguous and cache.dtype is dtype, f"{name} must be contiguous {dtype}"
        )
        checks.require(
            all(t.elements in (1, n) for t in (scale, offset) if t), f"the scales do not fit {name}"
        )
    size = prod(k_cache.shape[1:3])
    count = batch * (ceil_div(tokens, size) if "BLK" in cache_mode else tokens)
    checks.require(index.elements == count > 0, f"index must have {count} elements, and kv some")
    parts = [plan.output((batch, 1, tokens, n), kv.dtype) for n in (rope, latent)]
    inputs = [
        *(contiguous(plan, t) for t in (kv, gamma, cos, sin)),
        stand_in(plan, index, (batch * tokens,)),
    ]
    plan.launch("KvRmsNormRopeCache", [*inputs, *caches], caches)

    def compute(read: Read) -> list[Any]:
        x, slots, steps = read(kv), read(index).reshape(batch, -1), np.arange(tokens)
        if "BLK" in cache_mode:
            slots = (
                np.where(slots < 0, -size, slots // size * size)[:, steps // size] + steps % size
            )
        elif cache_mode == "Norm":
            require_within("index", slots[slots >= 0], size)
            slots = np.where(slots < 0, -1, slots + np.arange(batch)[:, None] * size)
        values = (
            rotated(unzipped(x[..., latent:]), read(cos), read(sin)),
            normalised(x[..., :latent], read(gamma), None, epsilon)[0],
        )

        def writer(
            rows: Array, scale: Tensor | None, offset: Tensor | None
        ) -> Callable[[Array], None]:
            if scale:
                rows = narrow.encode(rows * read(scale) + (read(offset) if offset else 0), "int8")
            is_blocked, lanes = (
                "NZ" in cache_mode,
                BLOCK_BYTES // (1 if scale else kv.dtype.size_bytes),
            )
            write = _writer(
                "index", slots.reshape(-1), rows.reshape(batch * tokens, -1), is_blocked
            )
            shape = (-1, size, lanes) if is_blocked else (size, -1)
            return lambda cache: write(cache.reshape(len(cache), *shape))

        writers = [writer(rows, *own) for rows, own in zip(values, terms, strict=True)]
        return [*writers, *(values if is_output_kv else (0, 0))]

    return hosted(plan, [*caches, *parts], compute)


@op("aclnnScatterNdUpdate", npu="npu_scatter_nd_update_")
def scatter_nd_update(plan: Plan, self: Tensor, indices: Tensor, updates: Tensor) -> Hosted:
    """In place. Each row of `indices` names a place along the first axes of `self`."""
    same_dtype(self=self, updates=updates)
    depth = indices.shape[-1]
    checks.require(0 < depth <= self.ndim, f"indices name {depth} axes, but self has {self.ndim}")
    checks.require_shape("updates", updates, (*indices.shape[:-1], *self.shape[depth:]))
    if updates.elements:
        target = stand_in(plan, self, (max(self.elements, updates.elements),))
        plan.launch(
            "ScatterNdUpdate",
            [target, contiguous(plan, indices), contiguous(plan, updates)],
            [target],
        )

    def compute(read: Read) -> list[Any]:
        places, rows = (
            read(indices).reshape(-1, depth),
            read(updates).reshape(-1, *self.shape[depth:]),
        )
        # Serving code marks a padded token with a negative index.
        kept = (places >= 0).all(1)
        for axis in range(depth):
            require_within("indices", places[kept, axis], self.shape[axis])
        return [lambda target: target.__setitem__(tuple(places[kept].T), rows[kept])]

    return hosted(plan, [self], compute)
