version: 2
extends: families/a2-fitted.yaml
evidence: No measurement of this chip; it shares its core model with the 910b2, and its bandwidth is assumed.
clock: 1500 MHz
cube: {cores: 20}
vector: {cores: 40}
l2: {size: 168 MiB}
hbm: {size: 64 GiB, bandwidth: 1.6 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [clock, cube, vector, l2]
  - published: Ascend/msmodeling, device profiles; the platform file says 32 GiB
    keys: [hbm.size]
  - assumed: as on the other Atlas A2 chips of 64 GiB
    keys: [hbm.bandwidth]
