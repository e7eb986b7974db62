# Made by `npusim calibrate`.
version: 1
extends: 910b2
evidence: Calibrated to measurements.csv.
transfers: {burst_overhead: 33.8 B}
hbm: {efficiency: 0.59, latency: 57.6 ns}
launch: {base: 0.914 us, per_core: 35.2 ns}
kernels:
  Add: {startup: 3.23 us, instruction_scale: 1.0}
  Gelu: {startup: 2.55 us, instruction_scale: 1.15}
marks:
- fitted: measurements.csv
  keys: [transfers.burst_overhead, hbm.efficiency, hbm.latency, launch.base, launch.per_core, kernels]
