version: 2
extends: families/a2-fitted.yaml
evidence: Fitted to benchmarks and a profile of this chip; held-out median errors are 7 to 9%.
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
