# The 910A. Cube and vector units share a core. No timing of it is published, so every cost that
# is not set here is the A2's, and is a guess for this chip.
version: 2
extends: families/a2-fitted.yaml
family: "910"
line: Atlas training series
evidence: No measurement of this chip; instruction and transfer costs are borrowed from the A2.
borrowed_spread: 1.8
clock: 1000 MHz
vector: {cores: 32, unified_buffer: 256 KiB}
cube: {cores: 32, l1: 1024 KiB, l0c: 256 KiB}
l2: {size: 32 MiB, bandwidth: 3.5 TB/s}
hbm: {size: 32 GiB, bandwidth: 1.2 TB/s}
aicpu: {cores: 4}
interconnect:
  server: {bandwidth: 90 GB/s}
  network: {bandwidth: 100 Gb/s}

marks:
  - published: hicann/runtime, platform_config
    keys: [clock, vector, cube, l2.size, aicpu]
  - assumed: a second-hand figure in xullnn/llm_computing_resource_est
    keys: [hbm]
  - assumed: no figure is published
    keys: [l2.bandwidth, interconnect, borrowed_spread]
  - assumed: borrowed from the Atlas A2
    keys: [inherited]
