version: 2
extends: families/950-fitted.yaml
line: Ascend 950DT
evidence: No measurement of this chip; it shares its core model with the 950pr.
hbm: {size: 144 GiB, bandwidth: 4 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [hbm.size]
  - published: hicann/cannbot-skills, hardware parameters
    keys: [hbm.bandwidth]
