"""What planning gives: a plan, or the reason why there is none."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npusim.base.units import format_count
from npusim.planning.models.language_model import Split
from npusim.planning.serving.costs import Cost, by_kind_ms
from npusim.planning.serving.load import Latency
from npusim.planning.serving.parallelism import Deployment, Layout, Memory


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
    # In a search, the limit of one replica; with a fixed layout, that of all.
    batch: int
    latency: Latency
    # By the word in their keys: "mean", "low" and "high", and under a load "p50" and "p99".
    latencies: dict[str, Latency]
    tokens_per_s: float
    memory: Memory
    limited_by: str
    prefill: Cost
    decode: Cost
    # Worked out only for a plot.
    points: Callable[[], list[Point]]
    # Further keys of the entry.
    facts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def outline(self) -> dict[str, Any]:
        layout = self.deployment.layout._asdict()
        return {"cards": self.cards, **layout, "dp": self.replicas, **self.latency._asdict()}

    def entry(self) -> dict[str, Any]:
        """The plan as `--json` prints it."""
        deployment = self.deployment
        model, product, precision = deployment.model, deployment.product, deployment.precision
        roles = {matrix.role for layer in model.kinds for matrix in model.matrices(layer, Split())}
        formats = {role: precision.of(role).name for role in sorted(roles - {"wide"})}
        return {
            "product": product.name,
            **self.outline(),
            "chips": self.cards * product.interconnect.chips_per_card,
            "chips_used": self.replicas * deployment.layout.chips,
            "batch": self.batch,
            **{f"ttft_{word}_ms": own.ttft_ms for word, own in self.latencies.items()},
            **{f"tpot_{word}_ms": own.tpot_ms for word, own in self.latencies.items()},
            "tokens_per_s": self.tokens_per_s,
            "parameters": model.parameters,
            "weights": formats.get("experts") or formats["mlp"],
            "weights_by_part": formats,
            "activations": precision.activations.name,
            "kv_cache": precision.kv.name,
            "weight_bytes": model.weight_bytes(precision),
            "kv_bytes_per_token": model.kv_bytes_per_token(precision),
            "state_bytes_per_sequence": round(model.cache_bytes(precision, 0)),
            "memory_per_chip": self.memory._asdict(),
            "limited_by": self.limited_by,
            "prefill_ms": by_kind_ms(self.prefill),
            "decode_ms": by_kind_ms(self.decode),
            "evidence": product.evidence,
            **self.facts,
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


def size_of(deployment: Deployment) -> str:
    layout = deployment.layout
    cards = format_count(deployment.cards(layout.chips), "card")
    return f"{layout}, which takes {format_count(layout.chips, 'chip')} on {cards}"


def plan_spread(deployment: Deployment) -> float:
    """Four in five measured step times are expected within this factor of the planned one."""
    return deployment.product.widened(deployment.product.host.plan_spread)
