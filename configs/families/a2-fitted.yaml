# Made by `npusim calibrate`.
version: 2
extends: a2.yaml
vector:
  emulation: {int64: 57.0}
cube: {unaligned_rate: 17 B/cycle}
transfers: {interval: 11.4 ns, burst_overhead: 33.8 B, burst_cycles: 4.75}
l2: {contention: 1.6, usable: 0.653}
hbm: {efficiency: 0.93, write_efficiency: 0.821, latency: 57.7 ns}
launch: {base: 0.945 us, per_core: 37.2 ns}
kernels:
  Abs: {startup: 2.13 us, instruction_scale: 1.0}
  AdaptiveAvgPool3d: {startup: 12.7 us, instruction_scale: 1.0}
  AdaptiveAvgPool3dGrad: {startup: 6.45 us, instruction_scale: 1.0}
  Add: {startup: 3.51 us, instruction_scale: 1.07}
  AddRmsNorm: {startup: 3.08 us, instruction_scale: 1.0}
  AddRmsNormDynamicQuant: {startup: 3.38 us, instruction_scale: 1.89}
  ApplyAdamW: {startup: 18.3 us, instruction_scale: 1.0}
  ApplyAdamWV2: {startup: 21.4 us, instruction_scale: 1.0}
  ArgMaxV2: {startup: 10.6 us, instruction_scale: 1.0}
  ArgMaxWithValue: {startup: 0 us, instruction_scale: 1.0}
  BatchMatMulV2: {startup: 27.3 us, instruction_scale: 1.0}
  BroadcastTo: {startup: 2.33 us, instruction_scale: 1.0}
  Cast: {startup: 0.782 us, instruction_scale: 1.0}
  ConcatD: {startup: 1.8 us, instruction_scale: 1.0}
  Conv2D: {startup: 40 us, instruction_scale: 1.0}
  Conv2DBackpropFilter: {startup: 5.97 us, instruction_scale: 1.0}
  Conv2DBackpropInput: {startup: 0 us, instruction_scale: 1.64}
  Cos: {startup: 1.7 us, instruction_scale: 1.0}
  DequantSwigluQuant: {startup: 4.42 us, instruction_scale: 1.5}
  DropOutDoMask: {startup: 7.16 us, instruction_scale: 1.0}
  DynamicQuant: {startup: 5.9 us, instruction_scale: 1.38}
  Elu: {startup: 0.386 us, instruction_scale: 1.0}
  Equal: {startup: 3.26 us, instruction_scale: 1.0}
  Exp: {startup: 0 us, instruction_scale: 1.0}
  Fill: {startup: 3.04 us, instruction_scale: 1.0}
  FlashAttentionScore: {startup: 0 us, instruction_scale: 1.51}
  FlashAttentionScoreGrad: {startup: 0 us, instruction_scale: 1.11}
  FloorDiv: {startup: 3.74 us, instruction_scale: 1.0}
  FloorMod: {startup: 0 us, instruction_scale: 1.0}
  ForeachAddList: {startup: 0 us, instruction_scale: 2.38}
  ForeachAddcdivScalar: {startup: 10.5 us, instruction_scale: 1.33}
  ForeachMulScalar: {startup: 0 us, instruction_scale: 1.0}
  FusedInferAttentionScore: {startup: 17.2 us, instruction_scale: 1.81}
  GatherElements: {startup: 13.9 us, instruction_scale: 1.0}
  GatherElementsV2: {startup: 17.2 us, instruction_scale: 1.0}
  GatherV2: {startup: 5.53 us, instruction_scale: 1.0}
  Gelu: {startup: 0 us, instruction_scale: 1.12}
  Greater: {startup: 2.84 us, instruction_scale: 1.0}
  GreaterEqual: {startup: 2.99 us, instruction_scale: 1.0}
  GroupedMatmul: {startup: 7.5 us, instruction_scale: 1.0}
  Index: {startup: 33.1 us, instruction_scale: 1.0}
  IndexPutV2: {startup: 1.43 us, instruction_scale: 1.0}
  Less: {startup: 2.77 us, instruction_scale: 1.0}
  Log: {startup: 2.36 us, instruction_scale: 1.0}
  LogSoftmaxGrad: {startup: 10.7 us, instruction_scale: 1.0}
  LogSoftmaxV2: {startup: 21.1 us, instruction_scale: 1.0}
  LogicalNot: {startup: 4.99 us, instruction_scale: 1.0}
  LogicalOr: {startup: 2.08 us, instruction_scale: 1.0}
  LpNormV2: {startup: 11.5 us, instruction_scale: 1.0}
  MatMulV2: {startup: 1.61 us, instruction_scale: 1.17}
  MaxPoolGradWithArgmaxV1: {startup: 15.5 us, instruction_scale: 1.0}
  MaxPoolWithArgmaxV1: {startup: 0.554 us, instruction_scale: 1.88}
  Maximum: {startup: 0.317 us, instruction_scale: 1.0}
  Mish: {startup: 0 us, instruction_scale: 1.12}
  MlaProlog: {startup: 13.7 us, instruction_scale: 1.0}
  MoeGatingTopK: {startup: 13.1 us, instruction_scale: 2.5}
  Mul: {startup: 2.55 us, instruction_scale: 1.0}
  Muls: {startup: 3.97 us, instruction_scale: 1.0}
  NotEqual: {startup: 6.77 us, instruction_scale: 1.0}
  OnesLike: {startup: 4.23 us, instruction_scale: 1.0}
  Pack: {startup: 24.9 us, instruction_scale: 1.0}
  Pows: {startup: 6.92 us, instruction_scale: 1.0}
  QuantBatchMatmulV3: {startup: 3.78 us, instruction_scale: 1.0}
  Range: {startup: 27.3 us, instruction_scale: 1.0}
  RealDiv: {startup: 1.8 us, instruction_scale: 1.0}
  ReduceMax: {startup: 1.55 us, instruction_scale: 1.0}
  ReduceSum: {startup: 12.7 us, instruction_scale: 1.0}
  Relu: {startup: 2.25 us, instruction_scale: 1.0}
  ReluGrad: {startup: 4.92 us, instruction_scale: 1.0}
  RmsNorm: {startup: 8.23 us, instruction_scale: 0.888}
  RmsNormGrad: {startup: 40 us, instruction_scale: 1.1}
  RotaryPositionEmbedding: {startup: 9.56 us, instruction_scale: 1.0}
  RotaryPositionEmbeddingGrad: {startup: 0 us, instruction_scale: 1.0}
  SelectV2: {startup: 0 us, instruction_scale: 1.0}
  Selu: {startup: 0.341 us, instruction_scale: 1.0}
  Sigmoid: {startup: 0 us, instruction_scale: 0.851}
  Sin: {startup: 2.89 us, instruction_scale: 1.0}
  Slice: {startup: 5.76 us, instruction_scale: 1.0}
  SoftmaxV2: {startup: 7.48 us, instruction_scale: 1.39}
  SoftplusV2: {startup: 3.82 us, instruction_scale: 1.0}
  StridedSlice: {startup: 0 us, instruction_scale: 1.0}
  Sub: {startup: 5.37 us, instruction_scale: 1.0}
  SwiGlu: {startup: 8.14 us, instruction_scale: 0.849}
  SwiGluGrad: {startup: 0 us, instruction_scale: 1.0}
  TensorMove: {startup: 2.34 us, instruction_scale: 1.0}
  TransData: {startup: 6.54 us, instruction_scale: 0.813}
  Transpose: {startup: 8.5 us, instruction_scale: 1.12}
  TransposeBatchMatMul: {startup: 4.07 us, instruction_scale: 1.0}
  Tril: {startup: 17.5 us, instruction_scale: 1.0}
  Unpack: {startup: 0 us, instruction_scale: 1.0}
  WeightQuantBatchMatmulV2: {startup: 17.2 us, instruction_scale: 0.623}
  ZerosLike: {startup: 2.63 us, instruction_scale: 1.92}
marks:
- fitted: bench.csv, alexnet-train-910b2.csv, qwen3-train-last-stage-910b4.csv, longcat-decode-a3.csv.gz,
    add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [vector.emulation.int64, cube.unaligned_rate, transfers.interval, transfers.burst_overhead, transfers.burst_cycles,
    l2.contention, l2.usable, hbm.efficiency, hbm.write_efficiency, hbm.latency, launch.base, launch.per_core,
    kernels]
