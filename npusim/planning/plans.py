"""What planning gives: a plan, or the reason why there is none."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npusim.planning.blocks import Times
from npusim.planning.layout import Deployment, Layout, Memory


class Latency(NamedTuple):
    ttft_ms: float
    tpot_ms: float


@dataclass(frozen=True)
class ServingPlan:
    """`replicas` copies of a deployment. Tokens are output tokens, over all the cards."""

    deployment: Deployment
    chips: int
    replicas: int
    # In a search, the limit of one replica; with a fixed layout, the whole batch.
    batch: int
    latency: Latency
    tokens_per_s: float
    memory: Memory
    limited_by: str
    prefill: Times
    decode: Times
    # From a search: the latencies at P50 and P99, and the rate at which the cards saturate.
    percentiles: dict[int, Latency] = field(default_factory=dict)
    capacity_per_s: float | None = None

    @property
    def cards(self) -> int:
        return self.deployment.cards(self.chips)

    def entry(self) -> dict[str, Any]:
        """The plan as `--json` prints it."""
        model, precision = self.deployment.model, self.deployment.precision
        return {
            "product": self.deployment.product.name,
            "cards": self.cards,
            "chips": self.chips,
            **self.deployment.layout._asdict(),
            "dp": self.replicas,
            "batch": self.batch,
            **self.latency._asdict(),
            **{
                f"{name[:4]}_p{p}_ms": ms
                for p, own in self.percentiles.items()
                for name, ms in own._asdict().items()
            },
            "tokens_per_s": self.tokens_per_s,
            **({"capacity_per_s": self.capacity_per_s} if self.capacity_per_s else {}),
            "weight_bytes": model.weight_bytes(precision),
            "kv_bytes_per_token": model.kv_bytes_per_token(precision),
            "memory_per_chip": self.memory._asdict(),
            "limited_by": self.limited_by,
            "prefill_ms": {kind: time_us / 1e3 for kind, time_us in self.prefill.items()},
            "decode_ms": {kind: time_us / 1e3 for kind, time_us in self.decode.items()},
            "evidence": self.deployment.product.evidence,
        }


class Shortfall(NamedTuple):
    """`limit` is "memory", "ttft", "tpot" or "cards". `nearest` is the layout that came closest, or
    for memory the smallest that would fit."""

    product: str
    limit: str
    needed: float
    allowed: float
    message: str
    nearest: Layout | None

    def entry(self) -> dict[str, Any]:
        nearest = self.nearest and self.nearest._asdict() | {"chips": self.nearest.chips}
        return self._asdict() | {"nearest": nearest}
