version: 2
extends: families/a3.yaml
evidence: Shares the constants of the 910b2, and is fitted to serving kernels and profiles of an A3 of this size.
borrowed_spread: 1
clock: 1800 MHz
cube: {cores: 24}
vector: {cores: 48}
l2: {size: 192 MiB}
hbm: {size: 64 GiB, bandwidth: 1.6 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [clock, cube, vector, l2, hbm.size]
  - assumed: as on the 64 GiB Atlas A2
    keys: [hbm.bandwidth]
  - assumed: the constants are fitted to this chip too
    keys: [borrowed_spread]
