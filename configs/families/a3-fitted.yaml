# Made by `npusim calibrate`.
version: 2
extends: a3.yaml
interconnect: {launch: 3.43 us, efficiency: 0.53}
collectives: {peer: 0.176 us, exchange_launch: 6.17 us, exchange_peer: 0.887 us, pair_bandwidth: 70.1
    GB/s, direct_efficiency: 0.717, ring_launch: 116 us, ring_step: 4.35 us, reducing_share: 0.841, spread: 1.2}
marks:
- fitted: collectives.csv
  keys: [interconnect.launch, interconnect.efficiency, collectives.peer, collectives.exchange_launch,
    collectives.exchange_peer, collectives.pair_bandwidth, collectives.direct_efficiency, collectives.ring_launch,
    collectives.ring_step, collectives.reducing_share, collectives.spread]
