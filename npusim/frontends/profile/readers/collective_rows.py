"""Collectives whose rows give a size. Most profiles record none, and those rows are carried."""

from npusim.frontends.profile.placing import Placed, reads


def _ranks(placed: Placed, shown: int = 0) -> int:
    """`shown` is what the shapes say, if they say anything."""
    if (ranks := placed.attribute(int, "ranks") or shown) > 1:
        return ranks
    ranks = placed.plan.product.interconnect.cards_per_server
    placed.plan.note(f"The size of the group is not recorded, and is taken to be {ranks}.")
    return ranks


@reads("HcomAllReduce", "HcomAllGather", "HcomReduceScatter", "HcomAllToAll", "HcomBroadcast")
def collective(placed: Placed) -> None:
    x = placed.input(0)
    sizes = sorted(tensor.elements for tensor in (x, *placed.outputs[:1]) if tensor)
    placed.launch([x], ranks=_ranks(placed, sizes[-1] // sizes[0]))


@reads("MoeDistributeDispatchV2", "MoeDistributeCombineV2")
def route_tokens(placed: Placed) -> None:
    """A rank keeps room for every token of every rank, once for each of the token's experts."""
    ends = placed.input(0, 2), placed.output(0, 2)
    tokens, room = ends if "Dispatch" in placed.kernel else ends[::-1]
    experts = placed.input(1, 2)
    ranks = _ranks(placed, room.shape[0] // experts.elements)
    placed.launch([tokens], ends[1].narrow(0, 0, 1), top_k=experts.shape[1], ranks=ranks)
