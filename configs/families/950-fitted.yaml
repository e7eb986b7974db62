# Made by `npusim calibrate`.
version: 2
extends: 950.yaml
transfers: {interval: 23.9 ns, burst_overhead: 12.5 B, burst_cycles: 5.3}
l2: {usable: 0.994}
hbm: {efficiency: 0.923, write_efficiency: 0.944, latency: 96.2 ns}
launch: {base: 0.446 us, per_core: 6.12 ns}
kernels:
  AdaptiveAvgPool3d: {startup: 8.81 us, instruction_scale: 7.22}
  AddRmsNormDynamicQuant: {startup: 1.84 us, instruction_scale: 2.73}
  ApplyAdamW: {startup: 1.43 us, instruction_scale: 1.49}
  ApplyRotaryPosEmb: {startup: 14.7 us, instruction_scale: 1.0}
  ArgMaxV2: {startup: 1.98 us, instruction_scale: 1.0}
  Conv2D: {startup: 7.61 us, instruction_scale: 1.25}
  DequantSwigluQuant: {startup: 4.43 us, instruction_scale: 2.85}
  DynamicQuant: {startup: 2.35 us, instruction_scale: 1.0}
  Exp: {startup: 0 us, instruction_scale: 3.35}
  ForeachAddcdivScalar: {startup: 3.5 us, instruction_scale: 1.55}
  FusedInferAttentionScore: {startup: 8.68 us, instruction_scale: 1.0}
  GatherElements: {startup: 5.78 us, instruction_scale: 16.0}
  Gelu: {startup: 0 us, instruction_scale: 1.36}
  GroupedMatmul: {startup: 3.7 us, instruction_scale: 1.0}
  Maximum: {startup: 0.608 us, instruction_scale: 1.0}
  Mish: {startup: 0 us, instruction_scale: 0.876}
  MoeGatingTopK: {startup: 2.55 us, instruction_scale: 3.12}
  QuantBatchMatmulV3: {startup: 4.37 us, instruction_scale: 1.0}
  RmsNorm: {startup: 1.09 us, instruction_scale: 2.85}
  Sigmoid: {startup: 0 us, instruction_scale: 1.62}
  SoftmaxV2: {startup: 1.05 us, instruction_scale: 1.49}
  SwiGlu: {startup: 1.42 us, instruction_scale: 0.755}
  Transpose: {startup: 3.45 us, instruction_scale: 1.0}
  WeightQuantBatchMatmulV2: {startup: 1.92 us, instruction_scale: 0.507}
marks:
- fitted: bench.csv, add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [transfers.interval, transfers.burst_overhead, transfers.burst_cycles, l2.usable, hbm.efficiency,
    hbm.write_efficiency, hbm.latency, launch.base, launch.per_core, kernels]
