# The Atlas 350 card. Four form a mesh of 53 GB/s links, and so count as a server. PCIe joins such groups.
version: 2
extends: 950pr_9579.yaml
line: Atlas 350
aicpu: {cores: 5}
l2: {size: 112 MiB}
hbm: {size: 112 GiB, bandwidth: 1.4 TB/s}
interconnect:
  cards_per_server: 4
  mesh: true
  server: {bandwidth: 159 GB/s, latency: 1.5 us}
  network: {bandwidth: 32 GB/s, latency: 3 us}

marks:
  - published: hicann/runtime, platform_config
    keys: [aicpu, l2, hbm.size]
  - published: Ascend/msmodeling, device profiles
    keys: [hbm.bandwidth, interconnect]
