version: 1
extends: families/950-fitted.yaml
line: Ascend 950PR
evidence: The engine is held against Add and copy kernels measured on a 64-core 950; library ops are not.
hbm: {size: 128 GiB, bandwidth: 1.6 TB/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [hbm.size]
  - published: hicann/cannbot-skills, hardware parameters
    keys: [hbm.bandwidth]
