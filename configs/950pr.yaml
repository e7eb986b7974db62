version: 2
extends: families/950-fitted.yaml
evidence: Fitted to benchmarks of this chip.
line: Ascend 950PR
hbm: {size: 128 GiB, bandwidth: 1.6 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [hbm.size]
  - published: hicann/cannbot-skills, hardware parameters
    keys: [hbm.bandwidth]
