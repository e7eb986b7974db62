"""The speed of the engine on one large add. Run: python benchmarks/engine.py"""

import sys

import numpy as np
from measure import peak_bytes, report, seconds

import npusim

PRODUCT = npusim.load_product("a2")


def timing_only(elements: int) -> None:
    device = npusim.Device(PRODUCT, timing_only=True)
    device.call("aclnnInplaceAdds", device.empty([elements], "float16"), 2.0, 1.2)


def main() -> bool:
    values = np.random.default_rng(0).standard_normal(1 << 24, np.float32).astype(np.float16)

    def full() -> None:
        device = npusim.Device(PRODUCT)
        device.call("aclnnInplaceAdds", device.upload(values), 2.0, 1.2)

    def numpy() -> None:
        (values.astype(np.float32) + np.float32(2.4)).astype(np.float16)

    small, large = (seconds(lambda n=n: timing_only(1 << n), 10) for n in (30, 34))
    return all(
        [
            report("timing-only, 2^34 over 2^30 elements", large / small, 2),
            report(
                "timing-only at 2^34, MiB", peak_bytes(lambda: timing_only(1 << 34)) / 2**20, 16
            ),
            report("full run at 2^24, over NumPy", seconds(full, 5) / seconds(numpy, 5), 4),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
