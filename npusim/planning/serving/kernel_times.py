"""The engine's time for each call that a serving engine makes, by its sizes.

A search asks for thousands of sizes, so the engine runs only at the knots of a grid, as they are
needed, and the rest is interpolated. All layouts share the results.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from functools import cache, wraps
from math import gcd
from typing import Any, Concatenate, ParamSpec

import numpy as np

from npusim.base.dtypes import FLOAT32, INT8, INT32, INT64, DType
from npusim.base.tensor import Tensor, ceil_div
from npusim.device import Device
from npusim.ops.call_plan import Plan
from npusim.planning.models.precision import Format
from npusim.planning.serving.costs import ATTENTION, ISSUE, MATMUL, NOTHING, VECTOR, Cost
from npusim.product import Product

# Past the last knot, time grows as it does between the last two.
_ROWS = (1, 128, 256, 1024, 4096)
_SEQUENCES = (1, 4, 16, 64, 256)
_KEYS = (1, 128, 512, 2048, 8192, 32768)
# Keys go in blocks of 512. Knots at whole blocks would lie above the times between them.
_CACHED_KEYS = (1, 128, 384, 768, 1792, 3840, 7936, 32768)
_QUERY_ROWS = (1, 16, 128, 512)
_EXPERTS = (1, 4, 16, 64)
_EXPERT_ROWS = (1, 128, 512)
_HEADS = (1, 2, 8, 64)
_PROMPT_TOKENS = (1, 128, 256, 512, 1024, 2048, 4096)
_MOST_KEPT = 8

_P = ParamSpec("_P")
_Method = Callable[Concatenate["KernelTimes", _P], None]
_Timed = Callable[Concatenate["KernelTimes", _P], Cost]


def _vector_rows(product: Product) -> set[int]:
    """Time jumps where a core gets its second row."""
    return {32, 128, *(4**n for n in range(9)), product.vector.cores, product.vector.cores + 1}


def _rounds(product: Product) -> set[int]:
    """Time jumps with each further head on a core, which matters for the first few."""
    ends = [n * product.cube.cores for n in range(1, 9)]
    return {1, 4, 16, *ends, *(end + 1 for end in ends[:-1]), 2 * ends[-1]}


def _timed(
    *axes: Sequence[int] | Callable[[Product], set[int]], squared: int = -1
) -> Callable[[_Method[_P]], _Timed[_P]]:
    """Gives the cost of a method's calls. Its first arguments lie on `axes`.

    Along the axis that is `squared`, the time for each unit grows linearly over the last knots.
    """

    def decorate(method: Callable[..., None]) -> Any:
        @wraps(method)
        def timed(self: "KernelTimes", *sizes: Any) -> Cost:
            if (cost := self.known.get((method, sizes))) is None:
                cost = self.known[method, sizes] = work_out(self, sizes)
            return cost

        def work_out(self: "KernelTimes", sizes: tuple[Any, ...]) -> Cost:
            for axis, (given, size) in enumerate(zip(axes, sizes, strict=False)):
                knots = self.knots(given) if callable(given) else given
                if size in knots or (self.is_exact and size < knots[-1]):
                    continue
                above = min(bisect_left(knots, size), len(knots) - 1)
                ends = knots[above - 1 : above + 1]
                low, high = (timed(self, *sizes[:axis], n, *sizes[axis + 1 :]) for n in ends)
                share = (size - ends[0]) / (ends[1] - ends[0])
                if axis == squared and ends[0] >= knots[-3]:
                    issue_us, low, high = high[ISSUE], low * size / ends[0], high * size / ends[1]
                    low[ISSUE] = high[ISSUE] = issue_us
                cost: Cost = low + (high - low) * share
                return np.maximum(cost, high) if share > 1 else cost
            return self.run(method, sizes)

        return timed

    return decorate


class KernelTimes:
    """Each call starts with its input in L2. With `is_exact`, only sizes past the grid are
    extrapolated. Weights come from HBM, unless the model is so small that they stay in L2."""

    def __init__(self, product: Product, dtype: DType, stays_in_l2: bool, is_exact: bool) -> None:
        self.product, self.is_exact, self._dtype = product, is_exact, dtype
        self.known: dict[Hashable, Cost] = {}
        self.knots = cache(lambda of: sorted(of(product)))
        self._device = Device(product, timing_only=True)
        # Whether a layout fits is worked out elsewhere, and nothing here is ever freed.
        self._device.memory.capacity_bytes = 1 << 80
        self._weight = self._warm if stays_in_l2 else self._cold
        self._cost = NOTHING

    def run(self, method: Callable[..., None], sizes: tuple[Any, ...]) -> Cost:
        self._cost = NOTHING.copy()
        self._device.evict_all()
        method(self, *sizes)
        self._device.trace.calls.clear()
        return self._cost

    def _count(self, kind: int) -> None:
        self._cost[kind] += self._device.last_call.duration_us
        self._cost[ISSUE] += self.product.host.serving_call_us

    def _call(self, kind: int, op: str, *args: Any, **kwargs: Any) -> Any:
        result = self._device.call(op, *args, **kwargs)
        self._count(kind)
        return result

    def _launch(
        self, kind: int, kernel: str, inputs: list[Tensor], out: Tensor, **attributes: Any
    ) -> None:
        """For a kernel that has no op."""
        plan = Plan(self.product, self._device.memory.allocate, self._device.memory.allocate)
        plan.launch(kernel, inputs, [out], **attributes)
        self._device.run_plan(kernel, plan, None, "", "")
        self._count(kind)

    def _cold(self, *shape: int, dtype: DType | None = None) -> Tensor:
        return self._device.empty(shape, dtype or self._dtype)

    def _warm(self, *shape: int, dtype: DType | None = None) -> Tensor:
        tensor = self._cold(*shape, dtype=dtype)
        self._device.warm(tensor)
        return tensor

    @_timed(_ROWS)
    def linear(self, rows: int, inputs: int, outputs: int, weights: Format) -> None:
        dtype = weights.dtype
        if dtype is None:
            x, stored = self._warm(rows, inputs), self._weight(inputs, outputs, dtype=INT8)
            self._call(MATMUL, "aclnnWeightQuantBatchMatmulV2", x, stored, self._cold(outputs))
        elif dtype.size_bytes > 1:
            x, stored = self._warm(rows, inputs), self._weight(outputs, inputs)
            self._call(MATMUL, "aclnnMatmul", x, stored.permute(1, 0))
        else:
            rows, inputs = _as_8_bits(rows, inputs, weights)
            self._call(
                MATMUL,
                "aclnnQuantMatmulV5",
                self._warm(rows, inputs, dtype=dtype),
                self._weight(inputs, outputs, dtype=dtype),
                self._cold(outputs, dtype=FLOAT32),
                pertoken_scale=self._warm(rows, dtype=FLOAT32),
                output_dtype=self._dtype.name,
                weight_nz=True,
            )

    @_timed(_EXPERTS, _EXPERT_ROWS)
    def grouped(self, groups: int, rows: int, inputs: int, outputs: int, weights: Format) -> None:
        """`rows` are those of each group."""
        dtype = weights.dtype or self._dtype
        scales: dict[str, Any] = {}
        if dtype.size_bytes == 1:
            rows, inputs = _as_8_bits(rows, inputs, weights)
            scales["scale"] = [self._cold(groups, outputs, dtype=FLOAT32)]
            scales["per_token_scale"] = [self._warm(groups * rows, dtype=FLOAT32)]
        self._call(
            MATMUL,
            "aclnnGroupedMatmulV5",
            [self._warm(groups * rows, inputs, dtype=dtype)],
            [self._weight(groups, inputs, outputs, dtype=dtype)],
            group_list=tuple(range(rows, groups * rows + 1, rows)),
            group_type=0,
            split_item=2,
            output_dtype=self._dtype.name,
            weight_nz=True,
            **scales,
        )

    @_timed(_ROWS[:-1], _HEADS)
    def by_head(self, rows: int, heads: int, inputs: int, outputs: int) -> None:
        x, stored = self._warm(heads, rows, inputs), self._weight(heads, inputs, outputs)
        self._call(MATMUL, "aclnnMatmul", x, stored)

    @_timed(_vector_rows)
    def small_products(self, count: int, rows: int, depth: int, columns: int) -> None:
        left, right = self._warm(count, rows, depth), self._warm(count, depth, columns)
        self._call(ATTENTION, "aclnnMatmul", left, right)

    @_timed(_vector_rows)
    def rowwise(self, rows: int, width: int, op: str, dtype: DType | None = None, /) -> None:
        """An op of the vector cores on a matrix, with whatever else it takes."""
        x = self._warm(rows, width, dtype=dtype)
        others: dict[str, Callable[[], list[Any]]] = {
            "aclnnAddRmsNorm": lambda: [self._cold(rows, width), self._cold(width)],
            "aclnnRmsNorm": lambda: [self._cold(width)],
            "aclnnLayerNorm": lambda: [[width], self._cold(width), self._cold(width)],
            "aclnnAdd": lambda: [self._warm(rows, width, dtype=dtype)],
            "aclnnMul": lambda: [self._warm(rows, width, dtype=dtype)],
            "aclnnSoftmax": lambda: [-1],
            "aclnnArgMax": lambda: [-1],
            "aclnnReduceSum": lambda: [[1]],
        }
        self._call(VECTOR, op, x, *others.get(op, list)())

    @_timed(_vector_rows)
    def update_states(self, count: int, elements: int, dtype: DType) -> None:
        states = self._cold(count, elements, dtype=dtype)
        self._call(ATTENTION, "aclnnMul", states, self._warm(1, elements, dtype=dtype))

    @_timed(_vector_rows)
    def rotate(self, tokens: int, heads: int, width: int) -> None:
        angles = (self._cold(1, tokens, 1, width) for _ in range(2))
        x = self._warm(1, tokens, heads, width)
        self._call(VECTOR, "aclnnRotaryPositionEmbedding", x, *angles)

    @_timed(_vector_rows)
    def write_cache(self, tokens: int, width: int, dtype: DType) -> None:
        new, cache = (
            self._warm(tokens, 1, width, dtype=dtype),
            self._cold(tokens, 1, 1, width, dtype=dtype),
        )
        slots = self._cold(tokens, dtype=INT32)
        self._call(VECTOR, "aclnnScatterPaCache", new, slots, key_cache=cache)

    @_timed(_vector_rows)
    def embed(self, tokens: int, width: int, vocabulary: int) -> None:
        table = self._cold(vocabulary, width)
        self._call(VECTOR, "aclnnEmbedding", table, self._cold(tokens, dtype=INT64))

    @_timed(_vector_rows)
    def choose_experts(self, tokens: int, experts: int, active: int) -> None:
        self._call(VECTOR, "aclnnMoeGatingTopKSoftmax", self._warm(tokens, experts), k=active)

    @_timed(_vector_rows)
    def sort_and_sum(self, tokens: int, width: int, active: int) -> None:
        """Copying tokens into the order of their experts, and adding up what comes back."""
        chosen, places = (
            self._warm(*s, dtype=INT32) for s in ((tokens, active), (tokens * active,))
        )
        self._call(VECTOR, "aclnnMoeTokenPermute", self._warm(tokens, width), chosen)
        rows, weights = self._warm(tokens * active, width), self._warm(tokens, active)
        self._call(VECTOR, "aclnnMoeTokenUnpermute", rows, places, weights)

    # Heads of all sequences are alike to a kernel, so counting them lets every `tp` share a grid.
    @_timed(_HEADS, _PROMPT_TOKENS, squared=1)
    def causal(self, heads: int, length: int, group: int, key_dim: int, value_dim: int) -> None:
        """Whole prompts. Each `group` of heads shares its keys."""
        kv_heads = heads // gcd(heads, group)
        shapes = (heads, key_dim), (kv_heads, key_dim), (kv_heads, value_dim)
        tensors = (self._warm(1, length, *shape).permute(0, 2, 1, 3) for shape in shapes)
        self._call(ATTENTION, "aclnnFusedInferAttentionScore", *tensors, causal=True)

    @_timed(_rounds, _CACHED_KEYS)
    def cached(self, kv_heads: int, keys: int, rows: int, width: int, dtype: DType) -> None:
        """`rows` queries for each KV head."""
        key, value = (self._cold(kv_heads, 1, keys, width, dtype=dtype) for _ in range(2))
        query = self._warm(kv_heads, rows, 1, width)
        self._call(ATTENTION, "aclnnFusedInferAttentionScore", query, key, value)

    @_timed(_SEQUENCES, _KEYS, _QUERY_ROWS)
    def latent(
        self, sequences: int, keys: int, rows: int, width: int, value_dim: int, dtype: DType
    ) -> None:
        """The values lie in the keys."""
        key = self._cold(sequences, 1, keys, width, dtype=dtype)
        query, value = self._warm(sequences, rows, 1, width), key.narrow(3, 0, value_dim)
        self._call(ATTENTION, "aclnnFusedInferAttentionScore", query, key, value)

    @_timed(_SEQUENCES, _KEYS, _QUERY_ROWS)
    def sparse(self, tokens: int, chosen: int, heads: int, width: int, rope_dim: int) -> None:
        query, cache = self._warm(tokens, heads, width), self._cold(tokens * chosen + 1, width)
        out, kernel = self._cold(*query.shape), "SparseFlashAttention"
        self._launch(ATTENTION, kernel, [query, cache], out, chosen=chosen, rope=rope_dim)

    @_timed(_SEQUENCES, _KEYS, _QUERY_ROWS)
    def index(
        self, sequences: int, keys: int, tokens: int, heads: int, width: int, dtype: DType
    ) -> None:
        query = self._warm(sequences, tokens * heads, width, dtype=dtype)
        inputs = [query, self._cold(sequences, keys, width, dtype=dtype)]
        out = self._cold(sequences * tokens, dtype=INT32)
        self._launch(ATTENTION, "LightningIndexer", inputs, out, heads=heads)


def _as_8_bits(rows: int, inputs: int, weights: Format) -> tuple[int, int]:
    """4-bit weights are half the bytes and as much work: half the depth, for twice the rows."""
    return (2 * rows, ceil_div(inputs, 2)) if weights.bits < 8 else (rows, inputs)


_kept: dict[Hashable, KernelTimes] = {}


def kernel_times(product: Product, dtype: DType, stays_in_l2: bool, is_exact: bool) -> KernelTimes:
    """Later plans for the same product use the times of earlier ones."""
    key = repr(product), dtype, stays_in_l2, is_exact
    found = _kept.pop(key, None) or KernelTimes(product, dtype, stays_in_l2, is_exact)
    _kept[key] = found
    if len(_kept) > _MOST_KEPT:
        del _kept[next(iter(_kept))]
    return found
