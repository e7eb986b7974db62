"""Sparse attention: choosing the keys that each token sees, and attending to those alone."""

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.attention.flash_kernel import attend
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.matmul.matmul_tiler import Schedule, Terms, matmul_program, require_cube_dtype
from npusim.kernels.matmul.result_tiles import largest_tile
from npusim.kernels.partition import cut, partition_tiles
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.steps import chain

# Two rows anywhere are one strided transfer.
_GATHERED_ROWS = 2
_SORTED_KEYS = 2048


@kernel("SparseFlashAttention", timing_only=True)
def sparse_attention(
    build: Builder, query: Tensor, cache: Tensor, *, chosen: int, rope: int = 0
) -> None:
    """On [token, head, feature] and [key, feature]. Each token sees `chosen` keys of its own."""
    (tokens, heads, features), keys = query.shape, cache.shape[0]
    require(cache.shape[1] == features and chosen > 0, "the cache does not fit the query")
    chosen = min(chosen, keys)
    gathered = build.temporary((tokens, chosen, features + rope), query.dtype)
    rows = min(chosen, _GATHERED_ROWS)
    # A token stays on one block, so few tokens leave most cores idle.
    cores = min(build.cores(), tokens * build.product.sub_cores)
    loop = TileLoop(build, partition_tiles((tokens, chosen), (1, rows), cores))
    loop.rings([query.dtype], [query.dtype], rows * (features + rope))

    def work(start: Shape, size: Shape) -> TileWork:
        first = (start[0] * chosen + start[1]) % (keys - rows + 1)
        store = cut(gathered, (*start, 0), (*size, features + rope))
        # For each key: its index, and its page.
        steps = (Step("scalar", dt.INT32, 2 * size[1]),)
        return TileWork([cache.narrow(0, first, size[1])], [store], no_values, steps)

    loop.finish(work, [cache], [gathered])
    key = gathered.view((tokens, 1, chosen, features + rope))
    widened = build.temporary((tokens, heads, 1, features + rope), query.dtype)
    out = build.result((tokens, heads, 1, features), query.dtype)
    attend(build, widened, key, key.narrow(3, 0, features), None, out)
    build.note("The indices are not recorded: each token is taken to choose keys of its own.")


@kernel("LightningIndexer", timing_only=True)
def lightning_indexer(build: Builder, query: Tensor, key: Tensor, *, heads: int) -> None:
    """On [sequence, token and head, feature] and [sequence, key, feature].

    The cube scores every key and adds up the heads; the vector cores keep the best of each token.
    """
    require_cube_dtype(build.product, query.dtype)
    (batch, rows, _), length = query.shape, key.shape[1]
    right, cores = key.permute(0, 2, 1), build.cores("cube")
    tile = largest_tile(build, query, right)
    scores = build.temporary((batch * ceil_div(rows, heads), length), dt.FLOAT32)
    # The scores of single heads stay on chip, so all tiles are given one place.
    passing = build.temporary(tile, query.dtype)
    terms = Terms(query, right, passing.view((batch, rows, length), (0, 0, 0)))

    def terms_of(start: Shape, size: Shape) -> Terms:
        return terms.tile(start, size)._replace(out=passing.view(size[1:]))

    partition = partition_tiles((batch, rows, length), (1, *tile), cores)
    matmul_program(build, terms._replace(out=passing), Schedule(tile, partition, terms_of))
    part = 1, min(length, _SORTED_KEYS)
    loop = TileLoop(build, partition_tiles(scores.shape, part, build.cores()))
    loop.rings([dt.FLOAT32], [], part[1])

    def work(start: Shape, size: Shape) -> TileWork:
        steps = tuple(chain("adds sort*2", dt.FLOAT32, size[1]))
        return TileWork([cut(scores, start, size)], [], no_values, steps)

    loop.finish(work, [scores], [])
