version: 2
extends: families/950-fitted.yaml
line: Ascend 950DT
evidence: No measurement of this chip; it shares its core model with the 950pr.
borrowed_spread: 1.25
hbm: {size: 144 GiB, bandwidth: 4 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [hbm.size]
  - published: hicann/cannbot-skills, hardware parameters
    keys: [hbm.bandwidth]
  - assumed: its memory is 2.5 times as fast as the measured one
    keys: [borrowed_spread]
