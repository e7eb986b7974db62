# Made by `npusim calibrate`.
version: 2
extends: a2.yaml
classes:
  attention: {code: 6610 B, instruction_scale: 1.36, prologue_cycles: 539.0, scalar_scale: 0.123}
  elementwise: {code: 1790 B, instruction_scale: 1.0, prologue_cycles: 447.0, scalar_scale: 2.71}
  indexing: {code: 4060 B, instruction_scale: 3.29, prologue_cycles: 570.0, scalar_scale: 1.04}
  layout: {code: 2040 B, instruction_scale: 0.634, prologue_cycles: 689.0, scalar_scale: 2.3}
  matmul: {code: 1690 B, instruction_scale: 0.67, prologue_cycles: 311.0, scalar_scale: 9.25}
  reduction: {code: 1800 B, instruction_scale: 1.49, prologue_cycles: 854.0, scalar_scale: 0.522}
  scan_sort: {code: 1024 B, prologue_cycles: 500}
  window: {code: 7770 B, instruction_scale: 1.23, prologue_cycles: 4540.0, scalar_scale: 6.72}
cube: {unaligned_rate: 17 B/cycle}
hbm: {efficiency: 0.93, latency: 57.7 ns, write_efficiency: 0.821}
kernels:
  AdaptiveAvgPool3d: {code: 4730 B, instruction_scale: 7.37, prologue_cycles: 6260.0, scalar_scale: 6.83}
  Add: {code: 2220 B, instruction_scale: 1.11, prologue_cycles: 335.0, scalar_scale: 1.62}
  AddRmsNormDynamicQuant: {code: 1360 B, instruction_scale: 1.85, prologue_cycles: 1810.0, scalar_scale: 0.532}
  ApplyAdamW: {code: 8620 B, instruction_scale: 0.961, prologue_cycles: 448.0, scalar_scale: 2.65}
  ApplyAdamWV2: {code: 5370 B, instruction_scale: 1.04, prologue_cycles: 2360.0, scalar_scale: 3.21}
  ApplyRotaryPosEmb: {code: 20000 B, instruction_scale: 0.44, prologue_cycles: 448.0, scalar_scale: 2.63}
  ArgMaxV2: {code: 5080 B, instruction_scale: 3.11, prologue_cycles: 1640.0, scalar_scale: 0.529}
  ArgMaxWithValue: {instruction_scale: 1.23, scalar_scale: 4.43}
  BroadcastTo: {code: 1860 B, instruction_scale: 0.899, prologue_cycles: 532.0, scalar_scale: 2.15}
  Cast: {code: 1040 B, instruction_scale: 1.38, prologue_cycles: 388.0, scalar_scale: 1.07}
  ConcatD: {code: 1700 B, instruction_scale: 1.07, prologue_cycles: 492.0, scalar_scale: 1.83}
  Conv2D: {code: 17200 B, instruction_scale: 0.995, prologue_cycles: 4300.0, scalar_scale: 10.4}
  Conv2DBackpropFilter: {code: 8450 B, instruction_scale: 0.999, prologue_cycles: 4590.0, scalar_scale: 5.94}
  DequantSwigluQuant: {code: 1370 B, instruction_scale: 1.3, prologue_cycles: 4260.0, scalar_scale: 0.355}
  DynamicQuant: {code: 2260 B, instruction_scale: 1.41, prologue_cycles: 2000.0, scalar_scale: 0.563}
  Equal: {code: 2100 B, instruction_scale: 0.743, prologue_cycles: 469.0, scalar_scale: 2.75}
  Exp: {code: 7250 B, instruction_scale: 1.03, prologue_cycles: 448.0, scalar_scale: 1.9}
  ForeachAddList: {instruction_scale: 1.57, scalar_scale: 7.1}
  ForeachAddcdivScalar: {code: 4900 B, instruction_scale: 1.31, prologue_cycles: 450.0, scalar_scale: 2.89}
  ForeachMulScalar: {instruction_scale: 0.976, scalar_scale: 3.33}
  FusedInferAttentionScore: {code: 8200 B, instruction_scale: 1.77, prologue_cycles: 550.0, scalar_scale: 0.115}
  GatherElements: {code: 115000 B, instruction_scale: 2.43, prologue_cycles: 473.0, scalar_scale: 0.977}
  Gelu: {code: 173 B, instruction_scale: 1.15, prologue_cycles: 369.0, scalar_scale: 2.35}
  GroupedMatmul: {code: 3150 B, instruction_scale: 0.673, prologue_cycles: 313.0, scalar_scale: 11.2}
  Index: {instruction_scale: 3.29, scalar_scale: 1.07}
  IndexPutV2: {instruction_scale: 3.23, scalar_scale: 1.05}
  LogSoftmaxV2: {instruction_scale: 1.95, scalar_scale: 0.533}
  LpNormV2: {code: 1460 B, instruction_scale: 1.38, prologue_cycles: 3340.0, scalar_scale: 0.525}
  MatMulV2: {code: 614 B, instruction_scale: 0.67, prologue_cycles: 291.0, scalar_scale: 10.7}
  MaxPoolGradWithArgmaxV1: {instruction_scale: 0.356, scalar_scale: 16.6}
  MaxPoolWithArgmaxV1: {code: 16300 B, instruction_scale: 1.07, prologue_cycles: 4640.0, scalar_scale: 16.5}
  Maximum: {code: 501 B, instruction_scale: 1.01, prologue_cycles: 425.0, scalar_scale: 1.82}
  Mish: {code: 353 B, instruction_scale: 1.1, prologue_cycles: 409.0, scalar_scale: 2.4}
  MoeGatingTopK: {code: 9100 B, instruction_scale: 1.96, prologue_cycles: 2060.0, scalar_scale: 0.991}
  Mul: {code: 1840 B, instruction_scale: 1.23, prologue_cycles: 363.0, scalar_scale: 3.46}
  OnesLike: {code: 2460 B, instruction_scale: 2.14, prologue_cycles: 385.0, scalar_scale: 2.58}
  Pack: {instruction_scale: 0.606, scalar_scale: 2.37}
  QuantBatchMatmulV3: {code: 1320 B, instruction_scale: 0.695, prologue_cycles: 308.0, scalar_scale: 7.88}
  Range: {code: 12300 B, instruction_scale: 0.828, prologue_cycles: 706.0, scalar_scale: 2.94}
  RealDiv: {code: 1630 B, instruction_scale: 1.79, prologue_cycles: 308.0, scalar_scale: 3.48}
  ReduceSum: {code: 6650 B, instruction_scale: 0.486, prologue_cycles: 3710.0, scalar_scale: 0.514}
  Relu: {code: 1250 B, instruction_scale: 1.06, prologue_cycles: 562.0, scalar_scale: 2.39}
  ReluGrad: {code: 2380 B, instruction_scale: 1.09, prologue_cycles: 466.0, scalar_scale: 2.38}
  RmsNorm: {code: 1140 B, instruction_scale: 0.996, prologue_cycles: 9360.0, scalar_scale: 0.523}
  RotaryPositionEmbedding: {instruction_scale: 0.888, scalar_scale: 7.17}
  RotaryPositionEmbeddingGrad: {instruction_scale: 0.893, scalar_scale: 5.9}
  Sigmoid: {code: 135 B, instruction_scale: 0.88, prologue_cycles: 347.0, scalar_scale: 2.22}
  Slice: {code: 3370 B, instruction_scale: 0.0147, prologue_cycles: 627.0, scalar_scale: 5.8}
  SoftmaxV2: {code: 3170 B, instruction_scale: 1.43, prologue_cycles: 873.0, scalar_scale: 0.519}
  StridedSlice: {code: 895 B, instruction_scale: 4.78, prologue_cycles: 148.0, scalar_scale: 1.49}
  Sub: {code: 2150 B, instruction_scale: 1.7, prologue_cycles: 372.0, scalar_scale: 3.49}
  SwiGlu: {code: 4210 B, instruction_scale: 0.958, prologue_cycles: 470.0, scalar_scale: 4.35}
  SwiGluGrad: {instruction_scale: 1.08, scalar_scale: 5.21}
  TensorMove: {code: 1160 B, instruction_scale: 0.0343, prologue_cycles: 1230.0, scalar_scale: 0.562}
  TransData: {code: 3820 B, instruction_scale: 0.873, prologue_cycles: 3980.0, scalar_scale: 3.87}
  Transpose: {code: 3270 B, instruction_scale: 0.153, prologue_cycles: 2010.0, scalar_scale: 8.11}
  Tril: {instruction_scale: 1.1, scalar_scale: 3.44}
  WeightQuantBatchMatmulV2: {code: 7030 B, instruction_scale: 0.614, prologue_cycles: 313.0, scalar_scale: 8.21}
  ZerosLike: {code: 1960 B, instruction_scale: 1.24, prologue_cycles: 370.0, scalar_scale: 3.46}
l2: {contention: 1.6, usable: 0.653}
launch: {base: 0.474 us, first_core_share: 0.1, per_core: 31.2 ns}
transfers: {burst_cycles: 4.75, burst_overhead: 33.8 B, interval: 11.4 ns}
vector:
  emulation: {int64: 57.0}
marks:
- fitted: bench.csv, alexnet-train-910b2.csv, qwen3-train-last-stage-910b4.csv, longcat-decode-a3.csv.gz,
    add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [classes, cube.unaligned_rate, hbm.efficiency, hbm.latency, hbm.write_efficiency, kernels, l2.contention,
    l2.usable, launch.base, launch.first_core_share, launch.per_core, transfers.burst_cycles, transfers.burst_overhead,
    transfers.interval, vector.emulation.int64]
