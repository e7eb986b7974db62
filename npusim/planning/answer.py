"""The planner's answer, as a JSON document, as a table and in a notebook."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from npusim.analysis import markup
from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.base.units import format_bytes, format_count
from npusim.planning.serving.load import Latency, Targets
from npusim.planning.serving.plans import Point

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Entry = dict[str, Any]
_USUAL = ("mean", "P50", "P99")
_COSTS = ("cost_per_hour", "cost_per_million_tokens")


@dataclass(repr=False)
class Answer:
    """`plans`, the best first, and `shortfalls` hold what `npusim plan --json` prints."""

    form: Literal["search", "fixed", "job"]
    title: str
    notes: list[str]
    targets: Targets = field(default_factory=Targets)
    # Whether latencies are percentiles under a load, and not those of one batch.
    has_load: bool = False
    plans: list[Entry] = field(default_factory=list)
    shortfalls: list[Entry] = field(default_factory=list)
    _points: list[tuple[Entry, Callable[[], list[Point]]]] = field(default_factory=list)

    def add(self, entry: Entry, points: Callable[[], list[Point]]) -> None:
        self.plans.append(entry)
        self._points.append((entry, points))

    def document(self) -> dict[str, Any]:
        return {
            "plans": self.plans,
            "shortfalls": self.shortfalls,
            "question": self.title,
            **({"percentile": self.targets.percentile} if self.has_load else {}),
            "notes": self.notes,
        }

    def plot(self) -> "Figure":
        """Throughput against latency, as the load on each plan's cards grows."""
        from npusim.planning.serving.throughput_plot import plot_throughput

        if not self._points:
            raise InputError("a plot needs a plan for a language model, and there is none")
        at = f"P{self.targets.percentile:g} " if self.has_load else ""
        curves = [(entry, points()) for entry, points in self._points]
        return plot_throughput(self.title, curves, self.targets, at)

    def write_page(self, path: PathLike) -> None:
        """One HTML file: the cards, their cost and latencies, and what these rest on."""
        from npusim.analysis import html_page
        from npusim.planning import page

        parts = [markup.paragraph(self.aims()), markup.bullets(map(self._advice, self.plans))]
        parts += map(markup.paragraph, self.reasons())
        if self.plans:
            parts += [markup.heading("The plans", 2), markup.table(*self.table())]
            parts.append(markup.heading("The same cards under other loads", 2))
            parts.append(html_page.picture(self.plot(), "Throughput against latency"))
        html_page.write_page(path, self.title, parts + page.grounds(self.notes))

    def aims(self) -> str:
        ttft_ms, tpot_ms, percentile = self.targets
        both = ("the first token", ttft_ms), ("each later token", tpot_ms)
        aims = " and ".join(f"{what} within {ms:,g} ms" for what, ms in both if math.isfinite(ms))
        whom = f"{percentile:g}% of requests" if self.has_load else "the batch"
        return f"The target is {aims}, for {whom}." if aims else "No latency target is set."

    def _advice(self, entry: Entry) -> str:
        text = headline(entry)
        if "cost_per_hour" in entry:
            hourly, by_tokens = (_money(entry[key]) for key in _COSTS)
            text += f" It costs {hourly} an hour, or {by_tokens} for a million output tokens."
        if missed := self.targets.missed(Latency(entry["ttft_high_ms"], entry["tpot_high_ms"])):
            text += f" At the slow end of its interval it misses on {' and '.join(missed).upper()}."
        return text

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows, with a column for each plan."""
        columns = [self._facts(entry) for entry in self.plans]
        names = dict.fromkeys(name for column in columns for name in column)
        rows = [[name, *(column.get(name, "-") for column in columns)] for name in names]
        return ["", *(entry["product"] for entry in self.plans)], rows

    def reasons(self) -> list[str]:
        return [f"No plan on {each['product']}: {each['message']}" for each in self.shortfalls]

    def _facts(self, entry: Entry) -> dict[str, str]:
        facts = {"cards": f"{entry['cards']:,}", "chips": f"{entry['chips']:,}"}
        facts |= {key.replace("_", " "): _money(entry[key]) for key in _COSTS if key in entry}
        if self.form == "job":
            facts["time of one run"] = f"{entry['duration_us']:,.1f} us"
            return facts | {"basis": _shares(entry["basis_share"])}
        if idle := entry["chips"] - entry["chips_used"]:
            facts["chips"] += f" ({idle:,} idle)"
        for name, pool in entry.get("pools", {}).items():
            facts[f"{name} pool"] = f"{format_count(pool['cards'], 'card')}: {_layout(pool)}"
        if "pools" in entry:
            facts["KV transfer"] = f"{entry['transfer_ms']:,.2f} ms"
        else:
            facts["layout, in chips"] = _layout(entry)
        facts |= self._speed(entry)
        if other := entry.get("runner_up"):
            facts["runner-up"] = f"{format_count(other['cards'], 'card')}: {_layout(other)}"
        memory, formats = entry["memory_per_chip"], entry["weights_by_part"]
        facts["parameters"] = f"{entry['parameters'] / 1e9:,.3g} billion"
        facts["weights"] = f"{format_bytes(entry['weight_bytes'])} {entry['weights']}"
        facts |= {f"- of {part}": own for part, own in formats.items() if own != entry["weights"]}
        facts["activations"] = entry["activations"]
        facts["KV per token"] = f"{format_bytes(entry['kv_bytes_per_token'])} {entry['kv_cache']}"
        if state_bytes := entry["state_bytes_per_sequence"]:
            facts["state per sequence"] = format_bytes(state_bytes)
        facts["HBM per chip"] = format_bytes(memory["hbm_bytes"])
        for name in ("weights", "KV", "activations", "reserve"):
            facts[f"- {name}"] = format_bytes(memory[f"{name.lower()}_bytes"])
        return facts

    def _speed(self, entry: Entry) -> dict[str, str]:
        limit = "batch limit per replica" if self.form == "search" else "batch limit"
        facts = {limit if self.has_load else "batch": f"{entry['batch']:,}"}
        for name in ("ttft", "tpot"):
            label, times_ms = name.upper(), {"": entry[f"{name}_ms"]}
            if self.has_load:
                times_ms = {f" {word}": entry[f"{name}_{word.lower()}_ms"] for word in _USUAL}
                # The targets' percentile comes last, above its interval.
                times_ms.pop(at := f" P{self.targets.percentile:g}", None)
                times_ms[at] = entry[f"{name}_ms"]
            facts |= {label + at: f"{ms:,.2f} ms" for at, ms in times_ms.items()}
            facts[f"- 80% interval of {label}"] = _interval(entry, name)
        facts["tokens/s"] = f"{entry['tokens_per_s']:,.1f}"
        if self.has_load:
            facts["saturates at"] = f"{entry['capacity_per_s']:,.1f} requests/s"
        if preemptions := entry.get("preemptions_per_request"):
            facts["preemptions per request"] = f"{preemptions:.2g}"
        return facts | {"limited by": entry["limited_by"]}

    def __repr__(self) -> str:
        found = [f"{each['product']}: cards {each['cards']}" for each in self.plans]
        return "\n".join([self.title, *found, *self.reasons()])

    def _repr_html_(self) -> str:
        return markup.block(
            markup.heading(self.title),
            markup.table(*self.table()) if self.plans else "",
            *map(markup.paragraph, self.reasons()),
            markup.bullets(self.notes),
        )


def headline(entry: Entry) -> str:
    """A model's plan in one line."""
    pools = [f"{name} on {_layout(pool)}" for name, pool in entry.get("pools", {}).items()]
    times = (
        f"{name.upper()} {entry[f'{name}_ms']:,.1f} ms ({_interval(entry, name)})"
        for name in ("ttft", "tpot")
    )
    cards = f"{format_count(entry['cards'], 'card')} ({', '.join(pools) or _layout(entry)})"
    return f"{entry['product']}: {cards}, {' and '.join(times)}."


def _layout(entry: Entry) -> str:
    return " ".join(
        f"{n} {entry[n]}" for n in ("tp", "pp", "ep", "dp") if n == "tp" or entry[n] > 1
    )


def _interval(entry: Entry, name: str) -> str:
    return f"{entry[f'{name}_low_ms']:,.1f} to {entry[f'{name}_high_ms']:,.1f} ms"


def _money(cost: float) -> str:
    return f"{cost:,.2f}" if cost >= 1 else f"{cost:.3g}"


def _shares(shares: dict[str, float]) -> str:
    return ", ".join(f"{share:.0%} {basis}" for basis, share in shares.items() if share)
