# Made by `npusim calibrate`.
version: 1
extends: 950.yaml
transfers: {interval: 23.9 ns, burst_overhead: 13.1 B, burst_cycles: 5.32}
l2: {usable: 1.0}
hbm: {efficiency: 0.914, write_efficiency: 0.976, latency: 95.1 ns}
launch: {base: 0.622 us, per_core: 7.12 ns}
kernels:
  AdaptiveAvgPool3d: {startup: 11 us, instruction_scale: 4.0}
  AddRmsNormDynamicQuant: {startup: 1.65 us, instruction_scale: 2.69}
  ApplyAdamW: {startup: 0.978 us, instruction_scale: 1.51}
  ApplyRotaryPosEmb: {startup: 13.6 us, instruction_scale: 1.0}
  ArgMaxV2: {startup: 1.65 us, instruction_scale: 1.0}
  Conv2D: {startup: 7.61 us, instruction_scale: 1.27}
  DequantSwigluQuant: {startup: 4.43 us, instruction_scale: 2.69}
  DynamicQuant: {startup: 2.07 us, instruction_scale: 1.0}
  Exp: {startup: 0 us, instruction_scale: 3.07}
  ForeachAddcdivScalar: {startup: 2.78 us, instruction_scale: 1.58}
  FusedInferAttentionScore: {startup: 8.03 us, instruction_scale: 1.0}
  GatherElements: {startup: 11.4 us, instruction_scale: 4.0}
  Gelu: {startup: 0 us, instruction_scale: 1.21}
  GroupedMatmul: {startup: 3.49 us, instruction_scale: 1.0}
  Maximum: {startup: 0.299 us, instruction_scale: 1.0}
  Mish: {startup: 0 us, instruction_scale: 0.85}
  MoeGatingTopK: {startup: 2.08 us, instruction_scale: 3.35}
  QuantBatchMatmulV3: {startup: 4.02 us, instruction_scale: 1.0}
  RmsNorm: {startup: 0.65 us, instruction_scale: 2.81}
  Sigmoid: {startup: 0 us, instruction_scale: 1.51}
  SoftmaxV2: {startup: 0.766 us, instruction_scale: 1.51}
  SwiGlu: {startup: 1.27 us, instruction_scale: 0.523}
  Transpose: {startup: 1.37 us, instruction_scale: 3.35}
  WeightQuantBatchMatmulV2: {startup: 1.68 us, instruction_scale: 0.5}
marks:
- fitted: bench.csv, add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [transfers.interval, transfers.burst_overhead, transfers.burst_cycles, l2.usable, hbm.efficiency,
    hbm.write_efficiency, hbm.latency, launch.base, launch.per_core, kernels]
