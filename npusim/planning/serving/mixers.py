"""The calls of each kind of attention, for one chip.

`around` is the work that grows with a step's tokens alone, apart from the projections. `decode`
and `prefill` are the work that depends on each sequence's context.
"""

from npusim.base.dtypes import FLOAT16, FLOAT32, DType
from npusim.base.tensor import ceil_div
from npusim.planning.models.layers import Attention, Compressed, Latent, Linear, Mixer
from npusim.planning.serving.costs import ATTENTION, NOTHING, TRITON, Cost, cost_of, total_us
from npusim.planning.serving.kernel_times import KernelTimes

# The chunked delta rule takes so many tokens at once, and inverts their matrix in blocks.
_DELTA_CHUNK, _DELTA_BLOCK = 64, 16
# Its Triton kernels: the convolution, gates, two norms, the decay's sums, the keys' products, the
# two stages of the inverse, the new values, the scan and the outputs.
DELTA_KERNELS = 11
_BAND_ROWS = 128


class Mixers:
    def __init__(self, kernels: KernelTimes, kv: DType) -> None:
        self._kernels, self._kv = kernels, kv

    def around(self, mixer: Mixer, tp: int, tokens: int, is_rotary: bool) -> Cost:
        kernels, heads = self._kernels, mixer.heads // tp

        def norm(rows: int, width: int) -> Cost:
            return kernels.rowwise(tokens * rows, width, "aclnnRmsNorm") if width else NOTHING

        def gate(width: int) -> Cost:
            return kernels.rowwise(tokens, width, "aclnnSwiGlu")

        if isinstance(mixer, Linear):
            convolved = kernels.rowwise(tokens, mixer.channels(tp), "aclnnMul")
            norms = norm(2 * mixer.key_heads // tp, mixer.key_dim) + norm(heads, mixer.value_dim)
            return convolved + norms + gate(2 * heads * mixer.value_dim)
        cache = mixer.cache(tp)
        width = round(cache.kept) + cache.windowed
        cost = kernels.write_cache(tokens, width, self._kv) if width else NOTHING
        if isinstance(mixer, Attention):
            both = heads + mixer.own_kv_heads(tp)
            cost = cost + norm(both, mixer.head_dim * bool(mixer.norm_weights))
            cost += kernels.rotate(tokens, both, mixer.head_dim) if is_rotary else NOTHING
            return cost + gate(2 * heads * mixer.head_dim) if mixer.gated else cost
        rotated = kernels.rotate(tokens, heads + 1, mixer.rope_dim)
        cost = cost + norm(1, mixer.query_rank) + rotated
        if indexer := mixer.indexer:
            cost += norm(1, indexer.head_dim)
            cost += kernels.rotate(tokens, indexer.heads + 1, mixer.rope_dim)
        if isinstance(mixer, Latent):
            return cost + norm(1, mixer.kv_rank)
        # The result is rotated back, as the values hold the keys' rotation.
        cost += norm(heads + 1, mixer.head_dim) + rotated
        return cost + gate(2 * mixer.compressor_width) if mixer.ratio else cost

    def decode(self, mixer: Mixer, tp: int, sequences: int, queries: int, context: int) -> Cost:
        kernels, heads, tokens = self._kernels, mixer.heads // tp, sequences * queries
        if isinstance(mixer, Linear):
            dtype = FLOAT32 if mixer.state_element_bytes == 4 else FLOAT16
            return kernels.update_states(tokens * heads, mixer.key_dim * mixer.value_dim, dtype)
        if isinstance(mixer, Attention):
            keys, kv_heads = min(context, mixer.window or context), mixer.own_kv_heads(tp)
            rows = heads // kv_heads * queries
            return kernels.cached(sequences * kv_heads, keys, rows, mixer.head_dim, self._kv)
        if mixer.chosen:
            return self._sparse(mixer, heads, sequences, queries, context)
        if isinstance(mixer, Compressed):
            keys, dims = _compressed_keys(mixer, context), (mixer.head_dim, mixer.head_dim)
            return kernels.latent(sequences, keys, heads * queries, *dims, self._kv)
        dims = mixer.kv_rank + mixer.rope_dim, mixer.kv_rank
        attention = kernels.latent(sequences, context, heads * queries, *dims, self._kv)
        return attention + self._absorbed(mixer, heads, tokens)

    def prefill(self, mixer: Mixer, tp: int, prompts: int, past: int, new: int) -> Cost:
        """Of a latent layer, without the expansion of its keys and values."""
        kernels, heads, middle = self._kernels, mixer.heads // tp, past + ceil_div(new, 2)
        if isinstance(mixer, Linear):
            return self._delta_rule(mixer, heads, prompts, new)
        if isinstance(mixer, Attention):
            shape = mixer.heads // mixer.kv_heads, mixer.head_dim, mixer.head_dim
            window = mixer.window or past + new
            banded, cost = max(0, min(new, past + new - window)), NOTHING
            if banded:
                # Past the first window, a block of queries shares nearly all of its keys.
                blocks = ceil_div(prompts * banded * heads, _BAND_ROWS)
                cost = kernels.cached(blocks, window, _BAND_ROWS, mixer.head_dim, self._kv)
            if banded < new:
                return cost + self._causal(prompts * heads, past, new - banded, shape)
            return cost
        if mixer.chosen:
            return self._sparse(mixer, heads, prompts, new, middle)
        if isinstance(mixer, Compressed):
            blocks, width = ceil_div(prompts * new * heads, _BAND_ROWS), mixer.head_dim
            keys = _compressed_keys(mixer, middle)
            return kernels.latent(blocks, keys, _BAND_ROWS, width, width, self._kv)
        shape = 1, mixer.plain_dim + mixer.rope_dim, mixer.value_dim
        return self._causal(prompts * heads, past, new, shape)

    def _causal(self, heads: int, past: int, new: int, shape: tuple[int, int, int]) -> Cost:
        """A later chunk takes what it adds to the whole prompt, and at least a read of the keys."""
        kernels, (group, key_dim, value_dim) = self._kernels, shape
        whole = kernels.causal(heads, past + new, *shape)
        if not past:
            return whole
        added_us = total_us(whole) - total_us(kernels.causal(heads, past, *shape))
        read_bytes = ceil_div(heads, group) * past * (key_dim + value_dim) * self._kv.size_bytes
        read_us = read_bytes / kernels.product.hbm.bandwidth_bytes_per_s * 1e6
        return kernels.causal(1, 1, *shape) + cost_of(ATTENTION, max(added_us, read_us))

    def _absorbed(self, mixer: Latent, heads: int, tokens: int) -> Cost:
        """The expansion of the latent is folded into the queries and the result, head by head."""
        into = self._kernels.by_head(tokens, heads, mixer.plain_dim, mixer.kv_rank)
        return into + self._kernels.by_head(tokens, heads, mixer.kv_rank, mixer.value_dim)

    def _sparse(
        self, mixer: Latent | Compressed, heads: int, sequences: int, queries: int, context: int
    ) -> Cost:
        kernels, tokens = self._kernels, sequences * queries
        if isinstance(mixer, Latent):
            keys, chosen = context, min(context, mixer.chosen)
            cost = kernels.sparse(tokens, chosen, heads, mixer.kv_rank, mixer.rope_dim)
            cost = cost + self._absorbed(mixer, heads, tokens)
        else:
            keys, chosen = ceil_div(context, mixer.ratio), _compressed_keys(mixer, context)
            cost = kernels.sparse(tokens, chosen, heads, mixer.head_dim, 0)
        if indexer := mixer.indexer:
            sizes = indexer.heads, indexer.head_dim, self._kv
            return cost + kernels.index(sequences, keys, queries, *sizes)
        return cost

    def _delta_rule(self, mixer: Linear, heads: int, prompts: int, new: int) -> Cost:
        """No kernel of it is modelled, so its chunked form is put together from general ops."""
        kernels, size, key, value = self._kernels, _DELTA_CHUNK, mixer.key_dim, mixer.value_dim
        chunks, product = ceil_div(new, size), self._kernels.small_products
        count = prompts * chunks * heads

        def floats(rows: int, width: int, op: str = "aclnnMul") -> Cost:
            return kernels.rowwise(rows, width, op, FLOAT32)

        # Keys with keys and queries with keys, each under the decay between its two tokens.
        cost = 2 * (product(count, size, key, size) + 2 * floats(count, size * size))
        # The inverse of a triangle: its diagonal blocks row by row, and then the blocks below.
        substitution = floats(count * size, _DELTA_BLOCK)
        substitution = substitution + floats(count * size, _DELTA_BLOCK, "aclnnReduceSum")
        cost += (_DELTA_BLOCK - 1) * substitution + 4 * product(count, size, size, size)
        cost += product(count, size, size, key + value) + floats(count, size * (key + value))
        # The state passes from each chunk to the next.
        own = prompts * heads
        scan = product(own, size, key, value) + product(own, key, size, value)
        scan += floats(own, key * value) + floats(own, key * value, "aclnnAdd")
        cost += chunks * (scan + floats(own, size * value, "aclnnAdd"))
        cost += product(count, size, key, value) + product(count, size, size, value)
        whole = cost_of(ATTENTION, total_us(cost))
        whole[TRITON] = whole[ATTENTION]
        return whole


def _compressed_keys(mixer: Compressed, context: int) -> int:
    earlier = context // mixer.ratio if mixer.ratio else 0
    return min(context, mixer.window) + min(earlier, mixer.chosen or earlier)
