"""Running points on an existing Dask cluster."""

import pickle
import threading
import warnings
import zlib
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any, cast

from npusim.base.errors import InputError, NpusimError, NpusimWarning
from npusim.planning.sweep.points import Point, evaluate, failure
from npusim.planning.sweep.subjects import Outcome, Subject

_CONNECT_TIMEOUT_S = 10
# How long nothing may finish before the workers are counted.
_QUIET_S = 5.0
# The simulator's caches are not made for threads, and threads would not make it faster.
_ONE_AT_A_TIME = threading.Lock()


def connect(address: str) -> Any:
    """A client, which the caller closes."""
    distributed = _distributed()
    fix = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
    if not address.strip():
        raise InputError(f"--scheduler is empty. {fix}")
    try:
        return distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"--scheduler {address}: cannot reach it: {error}. {fix}") from None


def run_on_cluster(
    job: Subject, points: Sequence[Point], client: Any
) -> Generator[tuple[Point, Outcome], None, None]:
    """Each point with its outcome, as they finish."""
    packed_job, suspects = zlib.compress(pickle.dumps(job), 1), []
    try:
        has_workers = _check_workers(client, had_workers=True)
        for point, outcome in _run_together(packed_job, points, client, has_workers):
            if outcome is None:
                suspects.append(point)
            else:
                yield point, outcome
        # Dask blames every point that was queued on a worker that died.
        died = {"error": "its worker died, also when it ran alone; it may need more memory"}
        for suspect in suspects:
            for point, outcome in _run_together(packed_job, [suspect], client, had_workers=True):
                yield point, outcome or died
    except (CancelledError, OSError):
        cause = "lost the connection to the Dask scheduler. Run the sweep again to resume it."
        raise NpusimError(cause) from None


def _run_together(
    packed_job: bytes, points: Sequence[Point], client: Any, had_workers: bool
) -> Iterator[tuple[Point, Outcome | None]]:
    """The outcome is None for a point that Dask gave up on because its workers died."""
    # A task, since scattered data would be lost with the worker that holds it.
    held = client.submit(_unpack, packed_job, pure=False)
    packed = [pickle.dumps(point) for point in points]
    futures = client.map(_evaluate, packed, job=held, release=version("npusim"), pure=False)
    by_future = dict(zip(futures, points, strict=True))
    finished: SimpleQueue[tuple[Point, Outcome | None] | BaseException] = SimpleQueue()

    def collect() -> None:
        try:
            for future in _distributed().as_completed(futures, loop=client.loop):
                outcome = _outcome(future)
                # Or Dask would work it out again whenever the worker that holds it died.
                future.release()
                finished.put((by_future[future], outcome))
        except BaseException as error:
            finished.put(error)

    # In a thread, as even fetching a result waits for a worker if its own has just died.
    threading.Thread(target=collect, daemon=True).start()
    for _ in points:
        while True:
            try:
                item = finished.get(timeout=_QUIET_S)
                break
            except Empty:
                had_workers = _check_workers(client, had_workers)
        if isinstance(item, BaseException):
            raise item
        had_workers = True
        yield item


def _check_workers(client: Any, had_workers: bool) -> bool:
    """Whether there are workers. Warns when the last has gone."""
    if client.status != "running":
        raise CancelledError
    has_workers = bool(client.nthreads())
    if had_workers and not has_workers:
        cause = "the cluster has no workers; waiting."
        fix = "Start a worker, or press Ctrl-C and run the sweep again later to resume it."
        # With no registry, or Python would keep quiet when it happens again.
        warnings.warn_explicit(f"{cause} {fix}", NpusimWarning, __file__, 0)
    return has_workers


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'npusim[dask]'") from None
    return distributed


def _outcome(future: Any) -> Outcome | None:
    try:
        return cast(Outcome, future.result())
    except _distributed().KilledWorker:
        return None
    except (CancelledError, OSError):
        raise
    except Exception as error:
        return failure(error)


def _unpack(packed: bytes) -> Subject:
    return cast(Subject, pickle.loads(zlib.decompress(packed)))


def _evaluate(packed_point: bytes, job: Subject, release: str) -> Outcome:
    if (own := version("npusim")) != release:
        return {"error": f"the worker has npusim {own}; install {release} there"}
    with _ONE_AT_A_TIME:
        return evaluate(job, pickle.loads(packed_point))
