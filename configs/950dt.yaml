version: 2
extends: families/950-fitted.yaml
line: Ascend 950DT
evidence: No measurement of this chip; it shares its core model with the 950pr.
borrowed_spread: 1.25
hbm: {size: 144 GiB, bandwidth: 4 TB/s}
dma: {gm_to_ub: {miss_rate: 40 B/cycle}, gm_to_l1: {miss_rate: 80 B/cycle}}
interconnect: {server: {bandwidth: 1 TB/s}, network: {bandwidth: 1 TB/s}}

marks:
  - published: hicann/runtime, platform_config
    keys: [hbm.size, dma]
  - published: hicann/cannbot-skills, hardware parameters
    keys: [hbm.bandwidth]
  - assumed: press reports of 2 TB/s a chip across a super-node, taken as both directions together
    keys: [interconnect]
  - assumed: its memory is 2.5 times as fast as the measured one
    keys: [borrowed_spread]
