version: 2
extends: families/a2-fitted.yaml
evidence: Shares the constants of the 910b2, and is fitted to one training profile, taken to be of this chip.
clock: 1650 MHz
cube: {cores: 20}
vector: {cores: 40}
l2: {size: 96 MiB}
hbm: {size: 32 GiB, bandwidth: 0.8 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [cube, vector, l2, hbm.size]
  - published: Ascend/msmodeling, device profiles
    keys: [hbm.bandwidth]
  - fitted: the cycle counters of a profile in Ascend/msinsight; the platform file says 1500 MHz
    keys: [clock]
