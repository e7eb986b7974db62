# The Atlas 350 card with less memory.
version: 2
extends: 950pr_957b.yaml
hbm: {size: 84 GiB}

marks:
  - published: hicann/runtime, platform_config
    keys: [hbm.size]
