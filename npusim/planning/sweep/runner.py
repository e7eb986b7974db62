"""Running a sweep: resuming its file, timing the remaining points, and collecting the rows."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.planning.sweep import dask_workers
from npusim.planning.sweep.local_workers import run_locally
from npusim.planning.sweep.points import points_of
from npusim.planning.sweep.results_file import SweepFile, header_of, row_of
from npusim.planning.sweep.subjects import columns_of, load_subject
from npusim.product import Overrides, Product, load_product
from npusim.product.names import DEFAULT_PRODUCT

if TYPE_CHECKING:
    import pandas as pd


def sweep(
    workload: PathLike,
    vary: Mapping[str, Iterable[Any]] | None = None,
    products: PathLike | Product | Iterable[PathLike | Product] = DEFAULT_PRODUCT,
    *,
    overrides: Overrides = (),
    output: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    options: Mapping[str, Any] | None = None,
) -> "pd.DataFrame":
    """Time a workload, a stored trace or a profile, or plan for a model, at every point.

    `vary` maps a product's dotted keys to their values. For a model, `options` are those of
    `npusim.plan`, and `vary` may name them too. With `output`, the rows also go to that
    CSV, from which a later call resumes. `jobs` is the number of local processes; `scheduler` is
    the address of a Dask cluster to use instead. `on_progress` is told how many points are done
    and how many there are: first after resuming, then after each point.
    """
    import pandas as pd

    if jobs is not None and scheduler is not None:
        raise InputError("--jobs counts local processes, which --scheduler does not use; drop one")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}")
    specs = [products] if isinstance(products, str | os.PathLike | Product) else products
    overrides = overrides if isinstance(overrides, Mapping) else list(overrides)
    bases = [load_product(spec, overrides) for spec in specs]
    job = load_subject(workload, options or {})
    points = points_of(job, bases, vary or {})
    distinct = {point.id: point for point in points}
    columns = columns_of(job, points[0].changes)
    file = None if output is None else SweepFile(output, points, columns)
    report = on_progress or (lambda done, total: None)
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(dask_workers.connect(scheduler))
        outcomes = file.resume() if file else {}
        report(len(outcomes), len(distinct))
        if left := [point for point in distinct.values() if point.id not in outcomes]:
            if client is None:
                results = run_locally(job, left, jobs)
            else:
                results = dask_workers.run_on_cluster(job, left, client)
            for point, outcome in stack.enter_context(closing(results)):
                outcomes[point.id] = outcome
                if file:
                    file.append(point, outcome)
                report(len(outcomes), len(distinct))
    if file:
        file.write(outcomes)
    rows = [row_of(point, outcomes[point.id], columns) for point in points]
    frame = pd.DataFrame(rows, columns=header_of(points, columns))
    # Where every point failed, pandas could not tell that these are numbers.
    numbers = [n for n, kind in columns.items() if kind is float or frame[n].isna().any()]
    return frame.astype(dict.fromkeys(numbers, float))
