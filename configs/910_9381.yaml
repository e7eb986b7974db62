version: 2
extends: families/a3-fitted.yaml
evidence: No measurement of this chip; its published figures are those of the 910_9382.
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
