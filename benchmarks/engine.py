"""The speed of the engine on large adds. Run: python benchmarks/engine.py"""

import sys
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import numpy as np
import simpy
from measure import peak_bytes, ratio, report, seconds

import npusim

PRODUCT = npusim.load_product("a2")
# So that runs of every size write back, which is more work for the engine.
SMALL_L2 = npusim.load_product("a2", ["l2.size=1MiB"])
CORES = 48
TILE = npusim.Tiling(tile_elements=8192)
Process = Generator[Any, Any, None]


def timing_only(elements: int) -> None:
    device = npusim.Device(PRODUCT, timing_only=True)
    device.call("aclnnInplaceAdds", device.empty([elements], "float16"), 2.0, 1.2)


def every_tile(tiles: int) -> None:
    """Every instruction is traced, and hazards are checked."""
    device = npusim.Device(SMALL_L2, timing_only=True, shortcuts=False)
    x = device.empty([tiles * 8192], "float16")
    device.call("aclnnInplaceAdds", x, 2.0, tiling=TILE)
    run = device.trace.calls[0].kernels[0]
    assert len(run.instructions) == 3 * tiles + run.block_dim, "and a prologue for each block"


def many_ops(ops: int) -> None:
    """Of different sizes, so that no result is reused."""
    device = npusim.Device(PRODUCT, timing_only=True)
    for index in range(ops):
        device.call("aclnnInplaceAdds", device.empty([100_000 + index], "float16"), 2.0)


def bare_simpy(tiles: int) -> None:
    """Three processes a core pass double buffers; loads and stores hold one shared resource."""
    environment = simpy.Environment()
    memory = simpy.Resource(environment)

    def stage(source: simpy.Store, target: simpy.Store, uses_memory: bool) -> Process:
        for _ in range(tiles // CORES):
            buffer = yield source.get()
            if uses_memory:
                with memory.request() as turn:
                    yield turn
                    yield environment.timeout(1)
            else:
                yield environment.timeout(2)
            yield target.put(buffer)

    for _ in range(CORES):
        free, loaded, computed = (simpy.Store(environment) for _ in range(3))
        free.items += [0, 1]
        environment.process(stage(free, loaded, True))
        environment.process(stage(loaded, computed, False))
        environment.process(stage(computed, free, True))
    environment.run()


def tenfold(name: str, work: Callable[[int], None], count: int) -> bool:
    small, large = partial(work, count), partial(work, 10 * count)
    times = 10 * ratio(large, lambda: [small() for _ in range(10)])
    in_time = report(f"ten times the {name}, time", times, 12)
    return (
        report(f"ten times the {name}, memory", peak_bytes(large) / peak_bytes(small), 12)
        and in_time
    )


def main() -> bool:
    values = np.random.default_rng(0).standard_normal(1 << 24, np.float32).astype(np.float16)

    def full() -> None:
        device = npusim.Device(PRODUCT)
        device.call("aclnnInplaceAdds", device.upload(values), 2.0, 1.2)

    def numpy() -> None:
        (values.astype(np.float32) + np.float32(2.4)).astype(np.float16)

    small, large = (seconds(partial(timing_only, 1 << n), 10) for n in (30, 34))
    ours, bare = (partial(work, 200 * CORES) for work in (every_tile, bare_simpy))
    return all(
        [
            report("timing-only, 2^34 over 2^30 elements", large / small, 2),
            report(
                "timing-only at 2^34, MiB", peak_bytes(partial(timing_only, 1 << 34)) / 2**20, 16
            ),
            report("full run at 2^24, over NumPy", ratio(full, numpy, 11), 1.4),
            report("time for a tile, over bare SimPy", ratio(ours, bare), 3),
            tenfold("tiles", every_tile, 40 * CORES),
            tenfold("ops", many_ops, 100),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
