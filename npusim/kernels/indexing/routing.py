"""Moving a mixture of experts' tokens to their experts, and back."""

from math import ceil

from npusim.base.dtypes import FLOAT32, INT32
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.indexing.item_tiler import Flow, itemwise, scalar, whole
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import chain


@kernel(
    "MoeFinalizeRoutingV2",
    "MoeTokenUnpermute MoeTokenUnpermuteWithEp MoeTokenPermuteGrad",
    timing_only=True,
)
def combine(build: Builder, expanded: Tensor, places: Tensor, *rest: Tensor | None) -> None:
    """Sums each token's rows. The rest are two residuals, the experts' biases and the weights."""
    out, pairs = build.out, places.elements
    require(out.ndim and expanded.shape[-1:] == out.shape[-1:], "the rows differ in length")
    width = out.shape[-1]
    tokens = out.elements // width
    require(pairs >= tokens, "there are fewer rows than tokens")
    bias = rest[2] if len(rest) > 2 else None
    loads = [Flow(expanded, pairs * width, width), *whole(places, *rest[:2], *rest[3:])]
    loads += [Flow(bias, pairs * width)] if bias else []
    values = build.product.work.indexed_row_values * (2 if bias else 1)
    if not build.product.vector.register_based:
        # A ragged row cannot be loaded beside others, so its transfers are waited for singly.
        is_ragged, work = width * out.dtype.size_bytes % BLOCK_BYTES, build.product.work
        values = work.ragged_token_values if is_ragged else work.token_values
    instructions = "cast muls add" + " cast add" * bool(bias)

    def steps(n: float) -> list[Step]:
        rows = n * pairs / tokens
        work = chain(instructions, FLOAT32, ceil(rows * width))
        return [scalar(rows * values + n * build.product.work.indexed_row_values), *work]

    itemwise(build, tokens, loads, whole(out), steps)


@kernel("MoeReRouting", timing_only=True)
def reroute(build: Builder, tokens: Tensor, counts: Tensor, scales: Tensor | None) -> None:
    """Copies the run of tokens of each rank and expert. Every core first sums all the counts."""
    require(tokens.ndim == 2, "the tokens are not a matrix")
    rows = tokens.shape[0]
    stores = [build.result(t.shape, t.dtype) for t in (tokens, scales) if t]
    stores.append(build.result((rows,), INT32))
    build.note("The runs of tokens are taken to be equally long.")

    def steps(n: float) -> list[Step]:
        return [
            scalar(n * counts.elements / rows * build.product.work.indexed_row_values),
            *chain("adds", INT32, ceil(n)),
        ]

    setup = [scalar(counts.size_bytes / INT32.size_bytes)]
    itemwise(build, rows, whole(tokens, scales), whole(*stores), steps, setup=setup)


@kernel(
    "MoeInitRouting MoeInitRoutingV2 MoeInitRoutingV3 MoeInitRoutingQuantV2 MoeInitRoutingCustom",
    "MoeTokenPermute MoeTokenPermuteWithEp",
    timing_only=True,
)
def expand(build: Builder, tokens: Tensor, experts: Tensor) -> None:
    """Sorts the pairs of token and expert, then stores each token once for each of its experts."""
    out, pairs = build.out, experts.elements
    require(tokens.ndim == 2 and pairs >= tokens.shape[0], "not every token has an expert")
    count, width = tokens.shape
    quantising = "" if out.dtype is tokens.dtype else "cast abs max muls cast*2"
    # Blocks of 32 are sorted and then merged four at a time, the last merge on a single core.
    merges = max(1, (pairs // 32).bit_length() // 2)
    setup = chain("sort", FLOAT32, 2 * pairs) + chain(
        "sort", FLOAT32, ceil(2 * pairs / build.cores()), merges
    )
    build.note("No timing of this kernel is published; it is timed like the routing back.")

    def steps(n: float) -> list[Step]:
        return [
            scalar(n * pairs / count * build.product.work.indexed_row_values),
            *chain(quantising, FLOAT32, ceil(n * width)),
        ]

    stores = [Flow(out, min(out.elements, pairs * width)), *whole(*build.outputs[1:])]
    itemwise(build, count, whole(tokens, experts), stores, steps, setup=setup)
