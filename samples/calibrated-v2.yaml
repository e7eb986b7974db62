# Made by `npusim calibrate`.
version: 2
extends: 910b2
evidence: Calibrated to measurements.csv.
hbm: {efficiency: 0.804, latency: 57.7 ns}
launch: {base: 0.335 us, first_core_share: 0.148, per_core: 14.2 ns}
transfers: {burst_overhead: 33.8 B}
kernels:
  Add: {code: 2160 B, instruction_scale: 1.23, prologue_cycles: 424.0, scalar_scale: 3.18, spread: 1.22}
  Gelu: {code: 1590 B, instruction_scale: 1.23, prologue_cycles: 418.0, scalar_scale: 3.05, spread: 1.06}
marks:
- fitted: measurements.csv
  keys: [hbm.efficiency, hbm.latency, launch.base, launch.first_core_share, launch.per_core, transfers.burst_overhead,
    kernels]
