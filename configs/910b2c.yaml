version: 2
extends: families/a2-fitted.yaml
clock: 1800 MHz
cube: {cores: 24}
vector: {cores: 48}
l2: {size: 192 MiB}
hbm: {size: 64 GiB, bandwidth: 1.6 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [clock, cube, vector, l2]
  - assumed: as on the 910b2; the platform file gives no size
    keys: [hbm]
