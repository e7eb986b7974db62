"""What each token goes through before attention: norms, rotations and the write to the cache."""

from math import ceil

from npusim.base.dtypes import FLOAT32
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.indexing.item_tiler import Flow, itemwise, scalar, whole
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.steps import cast_steps, chain

_NORM, _ROTATION = "cast mul add muls mul cast", "move muls mul*2 add"


def _slots(cache: Tensor, tokens: int, width: int) -> Flow:
    require(0 < tokens * width <= cache.elements, "the tokens do not fit the cache")
    return Flow(cache, tokens * width, width)


@kernel("ReshapeAndCacheNdKernel ReshapeAndCache", "ScatterPaKvCache", timing_only=True)
def write_cache(build: Builder, *inputs: Tensor | None) -> None:
    """Keys, values, their two caches and the slots; ScatterPaKvCache has the values last."""
    order = (0, 3, 1, 4, 2) if build.name == "ScatterPaKvCache" else range(5)
    key, value, key_cache, value_cache, slots = ((*inputs, *[None] * 5)[n] for n in order)
    pairs = [(new, old) for new, old in ((key, key_cache), (value, value_cache)) if new and old]
    require(pairs and slots, "the keys, their cache or the slots are not recorded")
    assert slots
    count = slots.elements
    stores = [_slots(cache, count, new.elements // count) for new, cache in pairs]
    loads = whole(slots, *(new for new, _ in pairs))
    itemwise(
        build,
        count,
        loads,
        stores,
        lambda n: [scalar(n * len(pairs) * build.product.work.indexed_row_values)],
    )


@kernel("KvRmsNormRopeCache", timing_only=True)
def norm_rope_cache(
    build: Builder,
    kv: Tensor,
    gamma: Tensor,
    cos: Tensor,
    sin: Tensor,
    slots: Tensor,
    rope_cache: Tensor,
    latent_cache: Tensor,
) -> None:
    """Of each token, the part as long as `gamma` is normalised and the rest rotated."""
    count, latent = slots.elements, gamma.elements
    rope = kv.elements // count - latent
    stores = [_slots(rope_cache, count, rope), _slots(latent_cache, count, latent)]

    def steps(n: float) -> list[Step]:
        normed = chain(_NORM, FLOAT32, ceil(n * latent)) + chain(
            "reduce sqrt div", FLOAT32, 1, ceil(n)
        )
        return [
            *normed,
            *chain(_ROTATION, FLOAT32, ceil(n * rope)),
            scalar(2 * n * build.product.work.indexed_row_values),
        ]

    itemwise(build, count, whole(kv, gamma, cos, sin, slots), stores, steps)


@kernel("split_qkv_rmsnorm_rope_kernel", timing_only=True)
def split_norm_rope(build: Builder, qkv: Tensor, angles: Tensor) -> None:
    """A Triton kernel, which takes one token at a time. `angles` has a row for each position."""
    require(qkv.ndim == angles.ndim == 2, "the tokens and the angles are not matrices")
    (count, width), head = qkv.shape, angles.shape[1]
    outputs = build.outputs if len(build.outputs) > 1 else [build.temporary(qkv.shape, qkv.dtype)]

    def steps(n: float) -> list[Step]:
        work = chain(f"{_NORM} {_ROTATION}", FLOAT32, width, ceil(n))
        # It waits for the angles and for the three parts each way; each head's norm is a scalar.
        return [*work, scalar(n * (7 * build.product.work.indexed_row_values + 3 * width / head))]

    itemwise(build, count, [*whole(qkv), Flow(angles, count * head, head)], whole(*outputs), steps)


@kernel("ApplyRotaryPosEmb", timing_only=True, kernel_class="elementwise")
def rotate_both(build: Builder, query: Tensor, key: Tensor, cos: Tensor, sin: Tensor) -> None:
    """In place. All the heads of a token share its row of `cos` and `sin`."""
    require(query.ndim >= 3 and query.shape[-1:] == key.shape[-1:], "the heads differ in length")
    count = query.elements // (query.shape[-2] * query.shape[-1])
    width, both = (query.elements + key.elements) / count, whole(query, key)

    def steps(n: float) -> list[Step]:
        elements = ceil(n * width)
        # Only bfloat16 has no arithmetic of its own.
        working = FLOAT32 if query.dtype.name == "bfloat16" else query.dtype
        return cast_steps(query.dtype, working, 2 * elements) + chain(_ROTATION, working, elements)

    itemwise(build, count, both + whole(cos, sin), both, steps)
