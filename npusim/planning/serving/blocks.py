"""The blocks of a layer as sequences of ops, timed by the engine for one chip's partition."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from npusim.base.dtypes import FLOAT32, INT64, DType
from npusim.base.tensor import Tensor, ceil_div
from npusim.device import Device
from npusim.planning.models.language_model import Matrix, Model, Precision
from npusim.product import Product


class Times(dict[str, float]):
    """Microseconds by kind of work: matmul, attention, vector, collective or host."""

    def __missing__(self, kind: str) -> float:
        return 0.0

    def __add__(self, other: Mapping[str, float]) -> "Times":
        return Times({kind: self[kind] + other.get(kind, 0.0) for kind in {**self, **other}})

    def __mul__(self, count: float) -> "Times":
        return Times({kind: time_us * count for kind, time_us in self.items()})

    def total(self) -> float:
        return sum(self.values())

    def longest_kind(self) -> str:
        return max(self, key=self.__getitem__)


class Blocks:
    """Each block starts with its input in L2. Results are cached.

    Weights come from HBM, unless the whole model is so small that it stays in L2.
    """

    def __init__(self, model: Model, product: Product, precision: Precision) -> None:
        self._model, self._precision, self._dtype = model, precision, precision.activations
        # Whether a layout fits is worked out elsewhere, and nothing here is ever freed.
        self._device = Device(product, timing_only=True)
        self._device.memory.capacity_bytes = 1 << 80
        stays_in_l2 = model.weight_bytes(precision) <= product.usable_l2_bytes
        self._weight = self._warm if stays_in_l2 else self._cold
        self._times = Times()
        self.projections = self._timed(self._projections)
        self.prefill_attention = self._timed(self._prefill_attention)
        self.decode_attention = self._timed(self._decode_attention)
        self.mlp = self._timed(self._mlp)
        self.experts = self._timed(self._experts)
        self.ends = self._timed(self._ends)

    def _timed(self, block: Callable[..., None]) -> Callable[..., Times]:
        @cache
        def timed(*sizes: int) -> Times:
            self._times = Times()
            self._device.evict_all()
            block(*sizes)
            self._device.trace.calls.clear()
            return self._times

        return timed

    def _call(self, kind: str, op: str, *args: Any, **kwargs: Any) -> Sequence[Tensor]:
        result: Tensor | Sequence[Tensor] = self._device.call(op, *args, **kwargs)
        self._times[kind] += self._device.last_call.duration_us
        return [result] if isinstance(result, Tensor) else result

    def _vector(self, op: str, *args: Any, **kwargs: Any) -> Tensor:
        """The first result of an op on the vector cores."""
        return self._call("vector", op, *args, **kwargs)[0]

    def _cold(self, *shape: int, dtype: DType | None = None) -> Tensor:
        return self._device.empty(shape, dtype or self._dtype)

    def _warm(self, *shape: int, dtype: DType | None = None) -> Tensor:
        tensor = self._cold(*shape, dtype=dtype)
        self._device.warm(tensor)
        return tensor

    def _linear(self, x: Tensor, outputs: int, is_quantised: bool = True) -> Tensor:
        return self._linears(x, [outputs], is_quantised)[0]

    def _linears(self, x: Tensor, widths: list[int], is_quantised: bool = True) -> list[Tensor]:
        """`x` may have a first axis of experts. Weights are stored as PyTorch stores them."""
        dtype = self._precision.weights if is_quantised else self._dtype
        axes = *range(x.ndim - 2), x.ndim - 1, x.ndim - 2
        weights = [
            self._weight(*x.shape[:-2], width, x.shape[-1], dtype=dtype).permute(*axes)
            for width in widths
        ]
        if dtype.size_bytes > 1:
            return [self._call("matmul", "aclnnMatmul", x, weight)[0] for weight in weights]
        quantised, row_scales = self._call("vector", "aclnnDynamicQuant", x)
        quantised, row_scales = quantised._replace(dtype=dtype), row_scales.view(x.shape[-2:-1])
        multiply = partial(self._call, "matmul", "aclnnQuantMatmul", quantised, dtype=self._dtype)
        return [
            multiply(weight, self._cold(weight.shape[-1], dtype=FLOAT32), row_scales)[0]
            for weight in weights
        ]

    def _add_and_norm(self, tokens: int) -> Tensor:
        hidden = self._model.hidden
        x, residual = self._warm(tokens, hidden), self._cold(tokens, hidden)
        gain = self._cold(hidden)
        if self._model.layer_norm:
            total = self._vector("aclnnAdd", x, residual)
            return self._vector("aclnnLayerNorm", total, [hidden], gain, gain)
        return self._vector("aclnnAddRmsNorm", x, residual, gain)

    def _input_widths(self, matrix: Matrix, tp: int) -> list[int]:
        """The matmuls into which transformers divides the first projection."""
        model = self._model
        if model.fused_qkv:
            return [matrix.outputs]
        if latent := model.latent:
            return [n for n in (latent.query_rank, latent.kv_rank + latent.rope_dim) if n]
        kv_width = model.own_kv_heads(tp) * model.head_dim
        return [matrix.outputs - 2 * kv_width, kv_width, kv_width]

    def _projections(self, tokens: int, tp: int, is_decoding: bool) -> None:
        """All of an attention block but the attention itself, and the norm before each block."""
        model, heads, latent = self._model, self._model.heads // tp, self._model.latent
        first, *middle, last = model.attention_matrices(tp)
        self._linears(self._add_and_norm(tokens), self._input_widths(first, tp))
        if latent:
            query, expansion = middle
            for rank in filter(None, (latent.query_rank, latent.kv_rank)):
                self._vector("aclnnRmsNorm", self._warm(tokens, rank), self._cold(rank))
            self._linear(self._warm(tokens, query.inputs), query.outputs)
            if is_decoding:
                # The KV up-projection is absorbed into the queries and the output, per head.
                plain_dim = model.head_dim - latent.rope_dim
                self._linear(self._warm(heads, tokens, plain_dim), latent.kv_rank, False)
                self._linear(self._warm(heads, tokens, latent.kv_rank), latent.value_dim, False)
            else:
                self._linear(self._warm(tokens, expansion.inputs), expansion.outputs)
        rotated = heads + (1 if latent else model.own_kv_heads(tp))
        width = latent.rope_dim if latent else model.head_dim
        x = self._warm(1, tokens, rotated, width)
        if model.qk_norm:
            self._vector("aclnnRmsNorm", x, self._cold(width))
        if not model.positions:
            cos, sin = self._cold(1, tokens, 1, width), self._cold(1, tokens, 1, width)
            self._vector("aclnnRotaryPositionEmbedding", x, cos, sin)
        cached = model.layer_kv_bytes(self._precision, tp) // self._precision.kv.size_bytes
        cache_rows = self._cold(tokens, cached, dtype=self._precision.kv)
        self._vector("aclnnInplaceCopy", cache_rows, self._warm(tokens, cached))
        self._linear(self._warm(tokens, last.inputs), last.outputs)
        self._add_and_norm(tokens)

    def _prefill_attention(self, sequences: int, length: int, span: int, tp: int) -> None:
        model, heads = self._model, self._model.heads // tp
        kv_heads = heads if model.latent else model.own_kv_heads(tp)
        value_dim = model.latent.value_dim if model.latent else model.head_dim

        def attend(queries: int, keys: int, causal: bool) -> None:
            query, key = (queries, heads, model.head_dim), (keys, kv_heads, model.head_dim)
            sizes = query, key, (keys, kv_heads, value_dim)
            tensors = (self._warm(sequences, *size).permute(0, 2, 1, 3) for size in sizes)
            self._call("attention", "aclnnFlashAttentionScore", *tensors, causal=causal)

        attend(span, span, causal=True)
        if length > span:
            # Past the first window, every query sees a whole one.
            attend(length - span, span, causal=False)

    def _decode_attention(self, sequences: int, span: int, tp: int) -> None:
        model, cached = self._model, partial(self._cold, dtype=self._precision.kv)
        if latent := model.latent:
            key = cached(sequences, 1, span, latent.kv_rank + latent.rope_dim)
            value = key.narrow(3, 0, latent.kv_rank)
        else:
            shape = sequences, model.own_kv_heads(tp), span, model.head_dim
            key, value = cached(*shape), cached(*shape)
        query = self._warm(sequences, model.heads // tp, 1, key.shape[3])
        self._call("attention", "aclnnFusedInferAttentionScore", query, key, value)

    def _mlp(self, tokens: int, width: int, tp: int) -> None:
        _, down = self._model.mlp_matrices(width, tp)
        x = self._warm(tokens, self._model.hidden)
        if self._model.gated:
            self._linears(x, [down.inputs] * 2)
            # One kernel takes both results.
            active = self._vector("aclnnSwiGlu", self._warm(tokens, 2 * down.inputs))
        else:
            active = self._vector("aclnnGelu", self._linear(x, down.inputs))
        self._linear(active, down.outputs)

    def _experts(self, own_tokens: int, all_tokens: int, ep: int, tp: int) -> None:
        """Routing is taken to be uniform, and the busy experts to share their tokens evenly."""
        experts, hidden = self._model.experts, self._model.hidden
        assert experts is not None
        x = self._warm(own_tokens, hidden)
        self._vector("aclnnSoftmax", self._linear(x, experts.count, is_quantised=False), -1)
        rows = ceil_div(all_tokens * experts.active, ep)
        chosen_share = 1 - (1 - experts.active / experts.count) ** all_tokens
        busy = max(1, round(ceil_div(experts.count, ep) * chosen_share))
        each = ceil_div(rows, busy)
        gathered = self._vector("aclnnEmbedding", x, self._cold(busy, each, dtype=INT64))
        up, down = self._model.mlp_matrices(experts.width, tp)
        self._linear(self._vector("aclnnSwiGlu", self._linear(gathered, up.outputs)), down.outputs)
        results = self._warm(ceil_div(rows, experts.active), experts.active, hidden)
        self._vector("aclnnReduceSum", results, [1])

    def _ends(self, tokens: int, sequences: int, tp: int) -> None:
        """The embedding, and the next token of each sequence."""
        hidden, vocabulary = self._model.hidden, self._model.vocabulary
        own = ceil_div(vocabulary, tp)
        self._vector("aclnnEmbedding", self._cold(own, hidden), self._cold(tokens, dtype=INT64))
        self._linear(self._add_and_norm(sequences), own, is_quantised=False)
        self._vector("aclnnArgMax", self._warm(sequences, vocabulary), -1)
