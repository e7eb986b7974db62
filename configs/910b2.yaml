version: 2
extends: families/a2-fitted.yaml
evidence: Fitted to benchmarks and a profile of this chip.
borrowed_spread: 1
clock: 1800 MHz
cube: {cores: 24}
vector: {cores: 48}
l2: {size: 192 MiB}
hbm: {size: 64 GiB, bandwidth: 1.6 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [clock, cube, vector, l2, hbm.size]
  - published: hicann/asc-devkit, guide to L2 tiling
    keys: [hbm.bandwidth]
  - assumed: the constants are those of this chip
    keys: [borrowed_spread]
