# One die of an Atlas A3: an A2 chip with other links. A card holds two.
version: 2
extends: a2-fitted.yaml
family: a3
line: Atlas A3, one die of two

interconnect:
  chips_per_card: 2
  mesh: false
  efficiency: 0.55
  launch: 3 us
  card: {bandwidth: 224 GB/s, latency: 0.2 us}
  network: {bandwidth: 196 GB/s, latency: 5.5 us}

marks:
  - published: Ascend/msmodeling, device profiles
    keys: [interconnect]
  - published: Ascend/msmodeling, for a super-node; over RoCE it is 24.5 GB/s
    keys: [interconnect.network.bandwidth]
  - assumed: a start for the fit in a3-fitted.yaml
    keys: [interconnect.efficiency, interconnect.launch]
