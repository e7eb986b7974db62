"""Running points in processes on this machine.

A multiprocessing pool would import the user's script again in each process, and when one process
dies it fails every pending point without telling which was the cause. loky needs a pool for each
process to tell that, and cannot start from a daemonic process.
"""

import os
import pickle
import sys
import threading
from collections.abc import Generator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from subprocess import PIPE, Popen
from typing import Any

from npusim.planning.sweep.points import Point, evaluate, failure
from npusim.planning.sweep.subjects import Outcome, Subject

_COMMAND = (sys.executable, "-P", "-m", __name__)
# A process may die for a reason that is not its point's.
_ATTEMPTS = 2


def run_locally(
    job: Subject, points: Sequence[Point], processes: int | None
) -> Generator[tuple[Point, Outcome], None, None]:
    """Each point with its outcome, as they finish."""
    waiting: SimpleQueue[Point] = SimpleQueue()
    finished: SimpleQueue[tuple[Point, Outcome]] = SimpleQueue()
    for point in points:
        waiting.put(point)

    def feed(worker: _Worker) -> None:
        with suppress(Empty):
            while not worker.is_stopped:
                point = waiting.get_nowait()
                finished.put((point, worker.evaluate(point)))
        worker.release()

    packed_job = pickle.dumps(job)
    workers = [_Worker(packed_job) for _ in range(min(processes or _cores(), len(points)))]
    threads = [threading.Thread(target=feed, args=(w,), daemon=True) for w in workers]
    for thread in threads:
        thread.start()
    try:
        for _ in points:
            yield finished.get()
    finally:
        for worker in workers:
            worker.stop()
        for thread in threads:
            thread.join()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Worker:
    """One process, which is started again when it dies."""

    def __init__(self, packed_job: bytes) -> None:
        self._packed_job = packed_job
        self._process: Popen[bytes] | None = None
        self._starting = threading.Lock()
        self.is_stopped = False

    def evaluate(self, point: Point) -> Outcome:
        for _ in range(_ATTEMPTS):
            try:
                return self._ask(point)
            except (BrokenPipeError, EOFError, pickle.UnpicklingError):
                status = self.release()
            except Exception as error:
                self.release()
                return failure(error)
        return {"error": f"its process died twice (status {status}); it may need more memory"}

    def stop(self) -> None:
        with self._starting:
            self.is_stopped = True
            if process := self._process:
                process.kill()

    def release(self) -> int | None:
        """End the process, and give its exit status."""
        process, self._process = self._process, None
        if process is None:
            return None
        process.communicate()
        return process.returncode

    def _ask(self, point: Point) -> Outcome:
        message = pickle.dumps(point)
        with self._starting:
            if self.is_stopped:
                raise EOFError
            if self._process is None:
                self._process, message = _start(), self._packed_job + message
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        requests.write(message)
        requests.flush()
        outcome: Outcome = pickle.load(replies)
        return outcome


def _start() -> Popen[bytes]:
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # In its own session, so that Ctrl-C reaches only the parent, which stops its workers.
    return Popen(_COMMAND, stdin=PIPE, stdout=PIPE, env=env, start_new_session=True)


def _serve() -> None:
    """Read a job and then points, and answer each with its outcome."""
    received: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        # The pipe closes when the parent ends, even by a kill, so no worker outlives it.
        try:
            with open(0, "rb", closefd=False) as requests:
                while True:
                    received.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError), open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)
        job = received.get()
        while True:
            pickle.dump(evaluate(job, received.get()), replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
