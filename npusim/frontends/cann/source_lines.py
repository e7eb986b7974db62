"""The source line of a call, from the program's debug information."""

import os
import re
from contextlib import ExitStack, suppress
from subprocess import DEVNULL, PIPE, Popen

from npusim.frontends.cann.channel import Request

# Of an ELF file's type: where it lies, and its value if the file's addresses are absolute.
_TYPE_OFFSET, _ABSOLUTE = 16, 2


class SourceLines(ExitStack):
    """Keeps an `addr2line` running for each module, as starting one takes longer than a call."""

    def __init__(self) -> None:
        super().__init__()
        self._readers: dict[str, tuple[Popen[str], bool]] = {}
        self._lines: dict[tuple[str, int], str] = {}

    def line_of(self, request: Request) -> str:
        """Empty without debug information, or without `addr2line`."""
        place = request.module, request.caller
        if place not in self._lines:
            self._lines[place] = ""
            with suppress(OSError):
                self._lines[place] = self._look_up(request)
        return self._lines[place]

    def _look_up(self, request: Request) -> str:
        if request.module not in self._readers:
            with open(request.module, "rb") as file:
                is_absolute = _ABSOLUTE in file.read(_TYPE_OFFSET + 1)[_TYPE_OFFSET:]
            command = ["addr2line", f"--exe={request.module}"]
            reader = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, errors="replace")
            self.callback(reader.communicate)
            self._readers[request.module] = reader, is_absolute
        reader, is_absolute = self._readers[request.module]
        assert reader.stdin and reader.stdout
        # The return address may already belong to the next line.
        address = request.caller - 1 - (0 if is_absolute else request.base)
        print(hex(address), file=reader.stdin, flush=True)
        match = re.match(r"[^?].*:[1-9]\d*", reader.stdout.readline())
        return os.path.normpath(match[0]) if match else ""
