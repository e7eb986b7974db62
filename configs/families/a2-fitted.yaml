# Made by `npusim calibrate`.
version: 2
extends: a2.yaml
vector:
  emulation: {int64: 57.0}
cube: {unaligned_rate: 17 B/cycle}
transfers: {interval: 11.4 ns, burst_overhead: 33.8 B, burst_cycles: 4.75}
l2: {contention: 1.6, usable: 0.653}
hbm: {efficiency: 0.93, write_efficiency: 0.821, latency: 57.7 ns}
launch: {base: 0.53 us, per_core: 37.2 ns, first_core_share: 0.1}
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
- fitted: bench.csv, alexnet-train-910b2.csv, qwen3-train-last-stage-910b4.csv, longcat-decode-a3.csv.gz,
    add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [vector.emulation.int64, cube.unaligned_rate, transfers.interval, transfers.burst_overhead, transfers.burst_cycles,
    l2.contention, l2.usable, hbm.efficiency, hbm.write_efficiency, hbm.latency, launch.base, launch.per_core, classes, launch.first_core_share]
