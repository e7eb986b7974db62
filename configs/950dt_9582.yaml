version: 2
extends: 950dt.yaml
hbm: {size: 96 GiB}

marks:
  - published: hicann/runtime, platform_config
    keys: [hbm.size]
