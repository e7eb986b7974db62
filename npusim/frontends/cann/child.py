"""Running a program as a child process, and saying how it ended."""

import os
import signal
import socket
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from npusim.base.errors import INTERRUPTED, SIGNALLED, InputError, ProgramError
from npusim.base.units import format_bytes
from npusim.frontends.acl.queues import drain_streams
from npusim.frontends.acl.state import Block, current_state
from npusim.frontends.cann import SUFFIXES
from npusim.frontends.cann.channel import VARIABLE, Channel
from npusim.frontends.cann.marshalling import Session
from npusim.frontends.cann.prototypes import prototypes
from npusim.frontends.cann.source_lines import SourceLines
from npusim.frontends.cann.toolkit import cached_toolkit, compile_source
from npusim.frontends.cards import cards

_SHOWN_LEAKS = 20


def run_program(path: str, arguments: Sequence[str], say: Callable[[str], None]) -> int:
    """Run a source file or an executable on the current device, and give its exit status."""
    with tempfile.TemporaryDirectory(prefix="npusim-") as folder:
        program = Path(path).absolute()
        if program.suffix in SUFFIXES:
            compile_source(path, program := Path(folder, program.stem))
        ours, theirs = socket.socketpair()
        with ours, theirs:
            process = _start([str(program), *arguments], theirs.fileno())
            theirs.close()
            return _attend(process, Channel(ours), say)


def _start(command: list[str], descriptor: int) -> subprocess.Popen[bytes]:
    environment = {**os.environ, VARIABLE: str(descriptor)}
    # Without a compiler, a program may still find the libraries that it was linked to.
    with suppress(InputError):
        folders = str(cached_toolkit() / "lib64"), os.environ.get("LD_LIBRARY_PATH")
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    try:
        return subprocess.Popen(command, env=environment, pass_fds=[descriptor])
    except OSError as error:
        cause = f"cannot run it: {error.strerror}. Name an executable built for this machine."
        raise InputError(f"{command[0]}: {cause}") from None


def _attend(process: subprocess.Popen[bytes], channel: Channel, say: Callable[[str], None]) -> int:
    session, state, place = Session(channel), current_state(), ""
    try:
        with suppress(ConnectionError), SourceLines() as lines:
            while request := channel.next_request():
                state.source = lines.line_of(request)
                call = f"{request.name} ({state.source})" if state.source else request.name
                place = f", in {call}"
                if request.name not in prototypes():
                    raise ProgramError(f"this npusim has no {call}; run `npusim sdk` again")
                channel.finish(session.call(prototypes()[request.name], request.words))
                place = f", after {call}"
        status = process.wait()
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
    except ProgramError as error:
        say(f"error: {error}")
        return error.exit_status
    finally:
        state.source = ""
        process.kill()
        process.wait()
    if status and state.recent_error:
        say(f"The last call that failed: {state.recent_error}")
    if status < 0:
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        say(f"error: the program was ended by {name} ({signal.strsignal(-status)}){place}")
        return SIGNALLED - status
    for card in cards():
        with card:
            drain_streams()
    for leak in (*_leaks("device", state.blocks), *_leaks("host", session.host_blocks)):
        say(f"warning: {leak}")
    return status


def _leaks(side: str, blocks: Mapping[int, Block]) -> Iterator[str]:
    sizes: dict[str, list[int]] = defaultdict(list)
    for block in blocks.values():
        sizes[block.source].append(block.size_bytes)
    for source in sorted(sizes, key=lambda source: -sum(sizes[source]))[:_SHOWN_LEAKS]:
        count, place = len(sizes[source]), f", allocated at {source}" if source else ""
        amount = f"{format_bytes(sum(sizes[source]))} in {count} block{'s' * (count > 1)}"
        yield f"{side} memory was never freed: {amount}{place}"
    if len(sizes) > _SHOWN_LEAKS:
        yield f"{side} memory from {len(sizes) - _SHOWN_LEAKS} more lines was never freed"
