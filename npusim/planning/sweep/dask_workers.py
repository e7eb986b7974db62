"""Running points on an existing Dask cluster."""

import pickle
import threading
import warnings
import zlib
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import Any, cast

from npusim.base.errors import InputError, NpusimError, NpusimWarning
from npusim.planning.jobs import Job
from npusim.planning.sweep.points import Outcome, Point, evaluate, failure

_CONNECT_TIMEOUT_S = 10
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
    job: Job, points: Sequence[Point], client: Any
) -> Generator[tuple[Point, Outcome], None, None]:
    """Each point with its outcome, as they finish."""
    try:
        if not client.nthreads():
            warnings.warn("the cluster has no workers yet; waiting", NpusimWarning, stacklevel=2)
        # A task, since scattered data would be lost with the worker that holds it.
        held = client.submit(_unpack, zlib.compress(pickle.dumps(job), 1), pure=False)
        packed = [pickle.dumps(point) for point in points]
        futures = client.map(_evaluate, packed, job=held, release=version("npusim"), pure=False)
        by_future = dict(zip(futures, points, strict=True))
        for future in _distributed().as_completed(futures, loop=client.loop):
            yield by_future[future], _outcome(future)
    except (CancelledError, OSError):
        cause = "lost the connection to the Dask scheduler. Run the sweep again to resume it."
        raise NpusimError(cause) from None


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'npusim[dask]'") from None
    return distributed


def _outcome(future: Any) -> Outcome:
    try:
        return cast(Outcome, future.result())
    except (CancelledError, OSError):
        raise
    except Exception as error:
        return failure(error)


def _unpack(packed: bytes) -> Job:
    return cast(Job, pickle.loads(zlib.decompress(packed)))


def _evaluate(packed_point: bytes, job: Job, release: str) -> Outcome:
    if (own := version("npusim")) != release:
        return Outcome(error=f"the worker has npusim {own}; install {release} there")
    with _ONE_AT_A_TIME:
        return evaluate(job, pickle.loads(packed_point))
