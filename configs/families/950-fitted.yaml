# Made by `npusim calibrate`.
version: 1
extends: 950.yaml
transfers: {interval: 23.9 ns, burst_overhead: 12.6 B, burst_cycles: 5.32}
l2: {usable: 1.0}
hbm: {efficiency: 0.913, write_efficiency: 0.973, latency: 96.3 ns}
launch: {base: 0.519 us, per_core: 6.93 ns}
kernels:
  AdaptiveAvgPool3d: {startup: 11 us, instruction_scale: 4.0}
  AddRmsNormDynamicQuant: {startup: 1.74 us, instruction_scale: 2.69}
  ApplyAdamW: {startup: 1.54 us, instruction_scale: 1.4}
  ApplyRotaryPosEmb: {startup: 14.7 us, instruction_scale: 1.0}
  ArgMaxV2: {startup: 1.86 us, instruction_scale: 1.0}
  Conv2D: {startup: 7.61 us, instruction_scale: 1.23}
  DequantSwigluQuant: {startup: 4.43 us, instruction_scale: 2.69}
  DynamicQuant: {startup: 2.21 us, instruction_scale: 1.0}
  Exp: {startup: 0.793 us, instruction_scale: 1.0}
  ForeachAddcdivScalar: {startup: 3 us, instruction_scale: 1.6}
  FusedInferAttentionScore: {startup: 8.68 us, instruction_scale: 1.0}
  GatherElements: {startup: 11.4 us, instruction_scale: 4.0}
  Gelu: {startup: 0 us, instruction_scale: 1.28}
  GroupedMatmul: {startup: 3.49 us, instruction_scale: 1.0}
  Maximum: {startup: 0.413 us, instruction_scale: 1.0}
  Mish: {startup: 0 us, instruction_scale: 0.863}
  MoeGatingTopK: {startup: 2.38 us, instruction_scale: 3.21}
  QuantBatchMatmulV3: {startup: 4.02 us, instruction_scale: 1.0}
  RmsNorm: {startup: 0.789 us, instruction_scale: 2.81}
  Sigmoid: {startup: 0 us, instruction_scale: 1.6}
  SoftmaxV2: {startup: 0.927 us, instruction_scale: 1.47}
  SwiGlu: {startup: 1.27 us, instruction_scale: 0.778}
  Transpose: {startup: 3.22 us, instruction_scale: 1.0}
  WeightQuantBatchMatmulV2: {startup: 1.8 us, instruction_scale: 0.5}
marks:
- fitted: bench.csv, add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [transfers.interval, transfers.burst_overhead, transfers.burst_cycles, l2.usable, hbm.efficiency,
    hbm.write_efficiency, hbm.latency, launch.base, launch.per_core, kernels]
