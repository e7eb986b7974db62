"""What planning gives: a plan, or the reason why there is none."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npusim.planning.serving.blocks import Times
from npusim.planning.serving.parallelism import Deployment, Layout, Memory


class Latency(NamedTuple):
    ttft_ms: float
    tpot_ms: float


class Point(NamedTuple):
    """A plan's cards under another load."""

    tokens_per_s: float
    latency: Latency


@dataclass(frozen=True)
class ServingPlan:
    """`replicas` copies of a deployment. Tokens are output tokens, over all the cards."""

    deployment: Deployment
    cards: int
    replicas: int
    # In a search, the limit of one replica; with a fixed layout, the whole batch.
    batch: int
    latency: Latency
    tokens_per_s: float
    memory: Memory
    limited_by: str
    prefill: Times
    decode: Times
    # Worked out only for a plot.
    points: Callable[[], list[Point]]
    # From a search: the latencies at P50 and P99, and the rate at which the cards saturate.
    percentiles: dict[int, Latency] = field(default_factory=dict)
    capacity_per_s: float | None = None

    def entry(self) -> dict[str, Any]:
        """The plan as `--json` prints it."""
        deployment = self.deployment
        model, product, precision = deployment.model, deployment.product, deployment.precision
        return {
            "product": product.name,
            "cards": self.cards,
            "chips": self.cards * product.interconnect.chips_per_card,
            **deployment.layout._asdict(),
            "dp": self.replicas,
            "chips_used": self.replicas * deployment.layout.chips,
            "batch": self.batch,
            **self.latency._asdict(),
            **{f"ttft_p{p}_ms": own.ttft_ms for p, own in self.percentiles.items()},
            **{f"tpot_p{p}_ms": own.tpot_ms for p, own in self.percentiles.items()},
            "tokens_per_s": self.tokens_per_s,
            **({"capacity_per_s": self.capacity_per_s} if self.capacity_per_s else {}),
            "weights": precision.weights.name,
            "kv_cache": precision.kv.name,
            "weight_bytes": model.weight_bytes(precision),
            "kv_bytes_per_token": model.kv_bytes_per_token(precision),
            "memory_per_chip": self.memory._asdict(),
            "limited_by": self.limited_by,
            "prefill_ms": {kind: time_us / 1e3 for kind, time_us in self.prefill.items()},
            "decode_ms": {kind: time_us / 1e3 for kind, time_us in self.decode.items()},
        }


class Shortfall(NamedTuple):
    """`limit` is "memory" (in bytes), "ttft" or "tpot" (in ms), "cards" or "dtype".

    `nearest` is the layout that came closest, or for memory the smallest that would fit.
    """

    product: str
    limit: str
    message: str
    needed: float | None = None
    allowed: float | None = None
    nearest: Layout | None = None

    def entry(self) -> dict[str, Any]:
        layout = self.nearest
        nearest = layout._asdict() | {"chips": layout.chips} if layout else None
        return self._asdict() | {"nearest": nearest}


def late(deployment: Deployment, missed: dict[str, tuple[float, float]], case: str) -> Shortfall:
    """For the targets that are missed, each with its time. `case` ends the message."""
    failures = "; ".join(
        f"{name.upper()} is {ms:,.5g} ms, {ms / target_ms:.3g} times the target of {target_ms:g} ms"
        for name, (ms, target_ms) in missed.items()
    )
    worst = max(missed, key=lambda name: missed[name][0] / missed[name][1])
    message = f"{failures}, {case}"
    return Shortfall(deployment.product.name, worst, message, *missed[worst], deployment.layout)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size_of(deployment: Deployment) -> str:
    layout = deployment.layout
    cards = counted(deployment.cards(layout.chips), "card")
    return f"{layout}, which takes {counted(layout.chips, 'chip')} on {cards}"
