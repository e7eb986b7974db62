"""`npusim exec --ranks`: a process for each rank, none of which outlives the run."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from npusim.base.errors import SIGNALLED
from npusim.base.limits import MAX_DEVICES
from npusim.cli.output import print_message
from npusim.frontends.ranks import end_marker

# Holds a rank's end of a pipe that closes with the launcher.
_LIFELINE = "NPUSIM_LIFELINE"
_LOOPBACK = "127.0.0.1"
_POLL_S, _GRACE_S = 0.05, 3


def rank_variables(ranks: int) -> list[dict[str, str]]:
    """Those that torchrun sets, for each rank."""
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": _LOOPBACK, "MASTER_PORT": port, "TORCHELASTIC_RUN_ID": "npusim"}
    shared |= {"WORLD_SIZE": ranks, "ROLE_WORLD_SIZE": ranks, "GROUP_RANK": 0}
    shared |= {"LOCAL_WORLD_SIZE": min(ranks, MAX_DEVICES)}
    shared |= {"GROUP_WORLD_SIZE": -(-ranks // MAX_DEVICES)}
    own = ("RANK", "LOCAL_RANK", "ROLE_RANK")
    texts = {name: str(value) for name, value in shared.items()}
    return [texts | dict.fromkeys(own, str(rank)) for rank in range(ranks)]


def run_ranks(arguments: Sequence[str], ranks: int) -> int:
    """Run `npusim exec` with these arguments for each rank. The first to fail gives the status."""
    loopback = "lo" if sys.platform == "linux" else "lo0"
    inherited = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback, **os.environ}
    processes: list[subprocess.Popen[bytes]] = []
    with ExitStack() as ending:
        for descriptor in (lifeline := os.pipe()):
            ending.callback(os.close, descriptor)
        ending.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _terminated))
        ending.callback(_end, processes)
        for variables in rank_variables(ranks):
            process = subprocess.Popen(
                [sys.executable, "-m", "npusim", "exec", *arguments],
                env=inherited | variables | {_LIFELINE: str(lifeline[0])},
                stdin=subprocess.DEVNULL if processes else None,
                pass_fds=lifeline[:1],
                start_new_session=True,
            )
            processes.append(process)
        return _attend(dict(enumerate(processes)))


def _terminated(number: int, frame: object) -> None:
    raise SystemExit(SIGNALLED + number)


def _attend(running: dict[int, subprocess.Popen[bytes]]) -> int:
    while running:
        time.sleep(_POLL_S)
        for rank, process in list(running.items()):
            if (status := process.poll()) is None:
                continue
            del running[rank]
            if status:
                how = signal.strsignal(-status) if status < 0 else f"status {status}"
                rest = "; the other ranks are stopped" if running else ""
                print_message(f"error: rank {rank} failed ({how}){rest}")
                return status if status > 0 else SIGNALLED - status
            end_marker(rank).touch()
    return 0


def _end(processes: list[subprocess.Popen[bytes]]) -> None:
    """Each leads a process group, which holds its own children too."""
    deadline_s = time.monotonic() + _GRACE_S
    for number in (signal.SIGTERM, signal.SIGKILL):
        for process in processes:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
        for process in processes:
            left_s = max(0.0, deadline_s - time.monotonic())
            with suppress(subprocess.TimeoutExpired):
                process.wait(left_s if number == signal.SIGTERM else None)


def join_launcher() -> bool:
    """Whether this process is a rank. If so, it ends with its launcher, even if that is killed."""
    if (descriptor := os.environ.pop(_LIFELINE, None)) is None:
        return False

    def watch() -> None:
        with suppress(OSError):
            os.read(int(descriptor), 1)
            os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    return True
