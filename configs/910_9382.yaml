version: 2
extends: families/a3-fitted.yaml
evidence: Fitted to benchmarks and profiles taken to be of this chip; it shares its constants with the 910b2.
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
