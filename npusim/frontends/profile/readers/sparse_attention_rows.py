"""Rows of sparse attention, which need input shapes alone, and of the benchmark FlashAttention."""

from math import prod

from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.frontends.profile.placing import Placed, reads
from npusim.ops.cube.attention_ops import cache_diagonal


def _by_token(query: Tensor) -> Tensor:
    return query.view((prod(query.shape[:-2]), *query.shape[-2:]))


@reads("SparseFlashAttention")
def sparse_attention(placed: Placed) -> None:
    query, cache, indices = placed.input(0, 3), placed.input(1, 3), placed.input(3, 2)
    rope = placed.optional(7)
    placed.launch(
        [_by_token(query), cache.view((prod(cache.shape[:-1]), cache.shape[-1]))],
        chosen=indices.shape[-1],
        rope=rope.shape[-1] if rope else 0,
    )


@reads("LightningIndexer", lengths=True)
def lightning_indexer(placed: Placed) -> None:
    query, key, table = placed.input(0, 3), placed.input(1, 3), placed.optional(5)
    heads, features = query.shape[-2:]
    require(key.shape[-1] == features, "the keys do not fit the query")
    batch = table.shape[0] if table else query.shape[0] if query.ndim == 4 else 1
    length = key.elements // features // batch
    if table:
        length = placed.context(min(length, table.shape[-1] * key.shape[1]))
    rows = query.elements // features // batch
    require(rows and length, "there are more sequences than tokens or keys")
    inputs = query.view((batch, rows, features)), key.view((batch, length, features))
    placed.launch(inputs, heads=heads)


@reads("FlashAttention")
def flash_attention(placed: Placed) -> None:
    """Its tensors are [batch, position, head, feature]."""
    tensors = [*(placed.input(index) for index in range(3)), placed.output()]
    require(all(t.ndim == 4 for t in tensors), "q, k, v and the output are not BSND")
    query, key, value, out = (t.permute(0, 2, 1, 3) for t in tensors)
    require(out.shape == (*query.shape[:3], value.shape[3]), "the output does not fit the query")
    causal = bool(placed.attribute(bool, "is_causal"))
    placed.launch([query, key, value], out, diagonal=cache_diagonal(query, key, causal))
