"""The planner's answer, as a JSON document, as a table and in a notebook."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from npusim.analysis import markup
from npusim.base.errors import InputError
from npusim.base.units import format_bytes
from npusim.planning.serving.load import Targets
from npusim.planning.serving.plans import Point

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Entry = dict[str, Any]


@dataclass(repr=False)
class Answer:
    """`plans`, the best first, and `shortfalls` hold what `npusim plan --json` prints."""

    form: Literal["search", "fixed", "job"]
    title: str
    notes: list[str]
    targets: Targets = field(default_factory=Targets)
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
            **({"percentile": self.targets.percentile} if self.form == "search" else {}),
            "notes": self.notes,
        }

    def plot(self) -> "Figure":
        """Throughput against latency, as the load on each plan's cards grows."""
        from npusim.planning.serving.throughput_plot import plot_throughput

        if not self._points:
            raise InputError("a plot needs a plan for a language model, and there is none")
        at = f"P{self.targets.percentile:g} " if self.form == "search" else ""
        curves = [(entry, points()) for entry, points in self._points]
        return plot_throughput(self.title, curves, self.targets, at)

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
        for key in ("cost_per_hour", "cost_per_million_tokens"):
            if key in entry:
                cost = entry[key]
                facts[key.replace("_", " ")] = f"{cost:,.2f}" if cost >= 1 else f"{cost:.3g}"
        if self.form == "job":
            facts["time of one run"] = f"{entry['duration_us']:,.1f} us"
            return facts | {"basis": _shares(entry["basis_share"])}
        if idle := entry["chips"] - entry["chips_used"]:
            facts["chips"] += f" ({idle:,} idle)"
        sizes = [f"{name} {entry[name]}" for name in ("pp", "ep", "dp") if entry[name] > 1]
        facts["layout, in chips"] = " ".join([f"tp {entry['tp']}", *sizes])
        facts |= self._speed(entry)
        memory = entry["memory_per_chip"]
        facts["weights"] = f"{format_bytes(entry['weight_bytes'])} {entry['weights']}"
        facts["KV per token"] = f"{format_bytes(entry['kv_bytes_per_token'])} {entry['kv_cache']}"
        facts["HBM per chip"] = format_bytes(memory["hbm_bytes"])
        for name in ("weights", "KV", "activations", "reserve"):
            facts[f"- {name}"] = format_bytes(memory[f"{name.lower()}_bytes"])
        return facts

    def _speed(self, entry: Entry) -> dict[str, str]:
        is_search = self.form == "search"
        facts = {"batch limit per replica" if is_search else "batch": f"{entry['batch']:,}"}
        for name in ("ttft", "tpot"):
            label, times_ms = name.upper(), {"": entry[f"{name}_ms"]}
            if is_search:
                by_percentile = {p: entry[f"{name}_p{p:g}_ms"] for p in (50.0, 99.0)}
                by_percentile[self.targets.percentile] = entry[f"{name}_ms"]
                times_ms = {f" P{p:g}": ms for p, ms in sorted(by_percentile.items())}
            facts |= {label + at: f"{ms:,.2f} ms" for at, ms in times_ms.items()}
        facts["tokens/s"] = f"{entry['tokens_per_s']:,.1f}"
        if is_search:
            facts["saturates at"] = f"{entry['capacity_per_s']:,.1f} requests/s"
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


def _shares(shares: dict[str, float]) -> str:
    return ", ".join(f"{share:.0%} {basis}" for basis, share in shares.items() if share)
