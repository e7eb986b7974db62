# Made by `npusim calibrate`.
version: 2
extends: 950.yaml
transfers: {interval: 23.9 ns, burst_overhead: 12.5 B, burst_cycles: 5.3}
l2: {usable: 0.994}
hbm: {efficiency: 0.923, write_efficiency: 0.944, latency: 96.2 ns}
launch: {base: 0.446 us, per_core: 6.12 ns, first_core_share: 0.1}
classes:
  attention: {prologue_cycles: 500, code: 1024 B}
  elementwise: {prologue_cycles: 500, code: 1024 B}
  indexing: {prologue_cycles: 500, code: 1024 B}
  layout: {prologue_cycles: 500, code: 1024 B}
  matmul: {prologue_cycles: 500, code: 1024 B}
  reduction: {prologue_cycles: 500, code: 1024 B}
  scan_sort: {prologue_cycles: 500, code: 1024 B}
  window: {prologue_cycles: 500, code: 1024 B}
marks:
- fitted: bench.csv, add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [transfers.interval, transfers.burst_overhead, transfers.burst_cycles, l2.usable, hbm.efficiency,
    hbm.write_efficiency, hbm.latency, launch.base, launch.per_core,  classes, launch.first_core_share]
