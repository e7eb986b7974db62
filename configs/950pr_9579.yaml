version: 2
extends: families/950-fitted.yaml
line: Ascend 950PR
evidence: No measurement of this chip; it shares its core model with the 950pr.
borrowed_spread: 1.1
cube: {cores: 28}
vector: {cores: 56}
aicpu: {cores: 7}
hbm: {size: 128 GiB, bandwidth: 1.6 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [cube, vector, aicpu, hbm.size]
  - published: hicann/cannbot-skills, hardware parameters
    keys: [hbm.bandwidth]
  - assumed: as on the Atlas A2 chips that borrow their constants
    keys: [borrowed_spread]
