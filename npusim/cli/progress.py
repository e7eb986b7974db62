"""Progress on standard error, shown only once a run has proved long."""

import time
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from npusim.cli.output import console, plain, print_message

_BAR_AFTER_S = 1.0
# A log cannot be redrawn, so it gets a line now and then instead of a bar.
_LINE_EVERY_S = 10.0


class RunProgress:
    def __init__(self, total_steps: int) -> None:
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=total_steps)
        self._total_steps, self._done_steps, self._label = total_steps, 0, ""
        self._shown_s = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def step(self, done_steps: int, label: str) -> None:
        self._done_steps, self._label = done_steps, plain(label)
        self._show(self._label)

    def instructions(self, count: int) -> None:
        self._show(f"{self._label}, {count:,} instructions")

    def _show(self, text: str) -> None:
        waited_s = time.monotonic() - self._shown_s
        if self._bar.console.is_interactive:
            self._bar.update(self._task, completed=self._done_steps, description=text)
            if waited_s >= _BAR_AFTER_S:
                self._bar.start()
        elif waited_s >= _LINE_EVERY_S:
            self._shown_s += waited_s
            print_message(f"{self._done_steps + 1}/{self._total_steps}: {text}")
