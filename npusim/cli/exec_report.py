"""What `npusim exec` shows and writes at its end, for one card, for several, or for ranks."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from typing import Any

from npusim.base.files import replacing
from npusim.cli.output import console, print_message, table
from npusim.cli.time_table import print_stand_ins, print_time_spent
from npusim.frontends.ranks import Report

_SHOWN_HAZARDS = 20


@dataclass
class Outcome:
    devices: list[Report]
    ranks: list[Report]
    # How many ranks the only one stands for.
    alike: int = 0

    @property
    def first(self) -> Report:
        """The first card that ran anything; or else rank 0."""
        used = [report for report in self.devices if report.trace.queued]
        return (used or self.ranks or self.devices)[0]

    def _others(self) -> list[tuple[str, Report]]:
        named = [(f"npu{r.number}", r) for r in self.devices if r.trace.queued]
        named += [(f"rank{r.number}", r) for r in self.ranks]
        return [(name, report) for name, report in named if report.trace is not self.first.trace]

    def show(self) -> None:
        print_time_spent(self.first.trace)
        print_stand_ins(self.first.stand_ins)
        for kind, reports in (("device", self.devices), ("rank", self.ranks)):
            used = [report for report in reports if report.trace.queued]
            if any(report.number for report in used):
                self._show_each(kind, used)
        if self.alike > 1:
            print_message(
                f"Rank 0 stands for all {self.alike} ranks, which are taken to do the same on the "
                "same values. --every-rank runs each of them."
            )

    def _show_each(self, kind: str, reports: list[Report]) -> None:
        rows = table(kind, ">calls", ">elapsed us", ">device us", ">waiting for peers us", "")
        for report in reports:
            trace, elapsed = report.trace, report.trace.elapsed
            times_us = elapsed.time_us, elapsed.device_us, sum(c.peers_us for c in trace.queued)
            cells = f"{len(trace.calls):,}", *(f"{time_us:,.2f}" for time_us in times_us)
            rows.add_row(str(report.number), *cells, "shown above" if report is self.first else "")
        console(stderr=True).print("", rows)

    def warn_of_hazards(self) -> bool:
        reports = self.first, *(report for _, report in self._others())
        counts = Counter((h["op"], h["message"]) for r in reports for h in r.trace.hazards)
        for (op, message), count in list(counts.items())[:_SHOWN_HAZARDS]:
            times = f" ({count} times)" if count > 1 else ""
            print_message(f"warning: hazard in {op}{times}: {message.removeprefix(f'{op}: ')}")
        if (more := len(counts) - _SHOWN_HAZARDS) > 0:
            print_message(f"warning: {more} more hazards; --summary lists all")
        return bool(counts)

    def write_summary(self, path: str) -> None:
        summary = _document(self.first)
        figures = {key: value for key, value in summary.items() if not isinstance(value, list)}
        if len(self.devices) > 1 and not self.alike:
            summary["devices"] = [{"device": r.number} | _document(r) for r in self.devices]
        if self.ranks:
            summary["ranks"] = [{"rank": r.number} | _document(r) for r in self.ranks]
            summary["ranks"] += [{"rank": n, "same_as": 0} | figures for n in range(1, self.alike)]
        with replacing(path) as file:
            file.write(json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")

    def write_traces(self, path: str) -> list[str]:
        """Gives the names of the files that it writes beside the first."""
        self.first.trace.save(path)
        stem, suffix = os.path.splitext(path)
        others = {f"{stem}.{name}{suffix}": report for name, report in self._others()}
        if not os.path.isfile(path):
            return []
        for other, report in others.items():
            report.trace.save(other)
        return list(map(os.path.basename, others))


def _document(report: Report) -> dict[str, Any]:
    return report.trace.summary() | {"stand_ins": report.stand_ins}
