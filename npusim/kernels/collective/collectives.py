"""The collectives of HCCL, and those of expert parallelism. They give timing alone."""

from npusim.base.errors import require
from npusim.base.limits import MAX_RANKS
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.collective import algorithms
from npusim.kernels.spec import kernel

# By kernel: its algorithm, and whether that takes one rank's part of the input.
_ALGORITHMS = {
    "HcomAllReduce": (algorithms.all_reduce, False),
    "HcomAllGather": (algorithms.all_gather, False),
    "HcomReduceScatter": (algorithms.reduce_scatter, True),
    "HcomAllToAll": (algorithms.all_to_all, False),
    "HcomBroadcast": (algorithms.broadcast, False),
}


def _add(build: Builder, x: Tensor, hops: algorithms.Hops) -> None:
    build.add("link", (), [x], build.outputs, hops=hops)
    build.note("A collective is timed on idle links, with its ranks side by side in the topology.")


def _check(ranks: int) -> None:
    require(2 <= ranks <= MAX_RANKS, f"ranks is {ranks}; give 2 to {MAX_RANKS}")


@kernel(
    "HcomAllReduce hcom_allReduce_ HcclAllReduce",
    "HcomAllGather hcom_allGather_ HcclAllGather",
    "HcomReduceScatter hcom_reduceScatter_ HcclReduceScatter",
    "HcomAllToAll hcom_alltoall_ hcom_alltoallv_ HcomAllToAllV HcclAlltoAll",
    "HcomBroadcast hcom_broadcast_ HcclBroadcast",
    timing_only=True,
)
def collective(build: Builder, x: Tensor, *, ranks: int) -> None:
    """`x` is what one rank sends."""
    _check(ranks)
    algorithm, takes_part = _ALGORITHMS[build.name]
    size_bytes = x.size_bytes / ranks if takes_part else x.size_bytes
    _add(build, x, algorithm(build.product, ranks, size_bytes))


@kernel("HcomSend hcom_send_ HcclSend", "HcomReceive hcom_receive_ HcclRecv", timing_only=True)
def point_to_point(build: Builder, x: Tensor, *, rank: int = 0, peer: int = 1) -> None:
    _add(build, x, algorithms.send(build.product, x.size_bytes, rank, peer))


@kernel(
    "MoeDistributeDispatchV2 MoeDistributeDispatch",
    "MoeDistributeCombineV2 MoeDistributeCombine",
    timing_only=True,
)
def route_tokens(build: Builder, tokens: Tensor, *, top_k: int, ranks: int) -> None:
    """Each of this rank's tokens goes to its experts, or comes back from them."""
    _check(ranks)
    _add(build, tokens, algorithms.route(build.product, ranks, top_k * tokens.size_bytes))
    build.note("Tokens are taken to spread evenly over the ranks, and to move unquantised.")
