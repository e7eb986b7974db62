# Made by `npusim calibrate`.
version: 2
extends: a2.yaml
classes:
  attention: {code: 6600 B, instruction_scale: 1.33, prologue_cycles: 519.0, scalar_scale: 0.0361}
  elementwise: {code: 1710 B, instruction_scale: 1.12, prologue_cycles: 460.0, scalar_scale: 2.78}
  indexing: {code: 5000 B, instruction_scale: 1.57, prologue_cycles: 260.0, scalar_scale: 0.909}
  layout: {code: 12400 B, instruction_scale: 0.552, prologue_cycles: 1330.0, scalar_scale: 2.32}
  matmul: {code: 2260 B, instruction_scale: 2.56, prologue_cycles: 347.0, scalar_scale: 8.49}
  reduction: {code: 3350 B, instruction_scale: 1.85, prologue_cycles: 3730.0, scalar_scale: 0.597}
  scan_sort: {code: 4670 B, instruction_scale: 1.42, prologue_cycles: 1890.0, scalar_scale: 1.35}
  window: {code: 6380 B, instruction_scale: 1.39, prologue_cycles: 3930.0, scalar_scale: 1.93}
cube: {unaligned_rate: 17 B/cycle}
hbm: {efficiency: 0.93, latency: 57.7 ns, write_efficiency: 0.821}
kernels:
  AdaptiveAvgPool3d: {code: 4400 B, instruction_scale: 1.01, prologue_cycles: 4480.0, scalar_scale: 0.932}
  Add: {code: 1560 B, instruction_scale: 1.11, prologue_cycles: 330.0, scalar_scale: 1.62}
  AddRmsNorm: {code: 1020 B, instruction_scale: 1.49, prologue_cycles: 819.0, scalar_scale: 0.569}
  AddRmsNormDynamicQuant: {code: 1530 B, instruction_scale: 1.86, prologue_cycles: 1830.0, scalar_scale: 0.574}
  AiInfraAggregateHiddenGrad: {code: 4460 B, instruction_scale: 2.06, prologue_cycles: 3920.0, scalar_scale: 0.599}
  AiInfraManifoldConstrainedHyperConnectionPostGrad: {code: 55700 B, instruction_scale: 2.56, prologue_cycles: 3750.0,
    scalar_scale: 0.595}
  ApplyAdamW: {code: 8830 B, instruction_scale: 0.964, prologue_cycles: 462.0, scalar_scale: 2.71}
  ApplyAdamWV2: {code: 4360 B, instruction_scale: 1.04, prologue_cycles: 2030.0, scalar_scale: 3.25}
  ApplyRotaryPosEmb: {code: 1920 B, instruction_scale: 1.83, prologue_cycles: 463.0, scalar_scale: 2.77}
  ArgMaxV2: {code: 3370 B, instruction_scale: 1.72, prologue_cycles: 3000.0, scalar_scale: 0.86}
  ArgMaxWithValue: {instruction_scale: 1.16, scalar_scale: 0.474}
  AscendQuantV2: {code: 4240 B, instruction_scale: 1.15, prologue_cycles: 509.0, scalar_scale: 3.02}
  AutomaticBufferFusionOp: {code: 3290 B, instruction_scale: 3.07, prologue_cycles: 444.0, scalar_scale: 2.99}
  BroadcastTo: {code: 2190 B, instruction_scale: 0.819, prologue_cycles: 536.0, scalar_scale: 2.11}
  Cast: {code: 841 B, instruction_scale: 1.37, prologue_cycles: 406.0, scalar_scale: 0.974}
  ConcatD: {code: 2550 B, instruction_scale: 0.992, prologue_cycles: 486.0, scalar_scale: 1.82}
  Conv2D: {code: 1680 B, instruction_scale: 1.05, prologue_cycles: 2740.0, scalar_scale: 2.02}
  Conv2DBackpropFilter: {code: 7170 B, instruction_scale: 1.04, prologue_cycles: 3990.0, scalar_scale: 1.9}
  Conv3DBackpropFilter: {code: 8260 B, instruction_scale: 1.64, prologue_cycles: 3970.0, scalar_scale: 1.92}
  Cos: {instruction_scale: 0.982, scalar_scale: 1.99}
  Cummin: {code: 4530 B, instruction_scale: 0.931, prologue_cycles: 1880.0, scalar_scale: 1.37}
  DequantSwigluQuant: {code: 1560 B, instruction_scale: 1.3, prologue_cycles: 4240.0, scalar_scale: 0.391}
  DynamicQuant: {code: 3540 B, instruction_scale: 1.45, prologue_cycles: 2060.0, scalar_scale: 0.534}
  Equal: {code: 1980 B, instruction_scale: 0.798, prologue_cycles: 475.0, scalar_scale: 2.79}
  Exp: {instruction_scale: 1.02, scalar_scale: 1.94}
  FlashAttention: {code: 5800 B, instruction_scale: 1.17, prologue_cycles: 517.0, scalar_scale: 0.0361}
  ForeachAddList: {instruction_scale: 1.57, scalar_scale: 7.1}
  ForeachAddcdivScalar: {code: 5090 B, instruction_scale: 1.31, prologue_cycles: 463.0, scalar_scale: 2.95}
  ForeachMulScalar: {instruction_scale: 0.982, scalar_scale: 3.33}
  ForeachNorm: {code: 5880 B, instruction_scale: 1.33, prologue_cycles: 3900.0, scalar_scale: 0.598}
  FusedInferAttentionScore: {code: 10100 B, instruction_scale: 1.05, prologue_cycles: 520.0, scalar_scale: 0.0368}
  GatherElements: {code: 1740 B, instruction_scale: 1.57, prologue_cycles: 223.0, scalar_scale: 0.986}
  GatherElementsV2: {code: 4220 B, instruction_scale: 1.7, prologue_cycles: 2620.0, scalar_scale: 0.999}
  Gcd: {code: 1710 B, instruction_scale: 1.12, prologue_cycles: 460.0, scalar_scale: 0.721}
  Gelu: {code: 194 B, instruction_scale: 1.16, prologue_cycles: 388.0, scalar_scale: 2.27}
  GridSample: {code: 8900 B, instruction_scale: 1.0, prologue_cycles: 4150.0, scalar_scale: 1.17}
  GroupNorm: {code: 985 B, instruction_scale: 1.1, prologue_cycles: 2690.0, scalar_scale: 1.34}
  GroupedMatmul: {code: 3220 B, instruction_scale: 1.45, prologue_cycles: 349.0, scalar_scale: 9.84}
  GroupedMatmulSwigluQuant: {code: 1470 B, instruction_scale: 1.83, prologue_cycles: 342.0, scalar_scale: 8.43}
  Index: {instruction_scale: 1.57, scalar_scale: 0.982}
  IndexPutV2: {instruction_scale: 1.54, scalar_scale: 0.922}
  InplaceIndexAddWithSorted: {code: 4110 B, instruction_scale: 1.68, prologue_cycles: 260.0, scalar_scale: 0.854}
  InplaceScatterAdd: {code: 1010 B, instruction_scale: 1.57, prologue_cycles: 256.0, scalar_scale: 0.958}
  LogSoftmaxV2: {code: 8180 B, instruction_scale: 0.891, prologue_cycles: 5510.0, scalar_scale: 0.599}
  LpNormV2: {code: 530 B, instruction_scale: 1.98, prologue_cycles: 3260.0, scalar_scale: 0.594}
  MatMulV2: {code: 1110 B, instruction_scale: 1.02, prologue_cycles: 349.0, scalar_scale: 9.54}
  MaxPoolGradWithArgmaxV1: {instruction_scale: 0.356, scalar_scale: 16.9}
  MaxPoolWithArgmaxV1: {code: 16300 B, instruction_scale: 1.07, prologue_cycles: 4010.0, scalar_scale: 16.7}
  Maximum: {code: 682 B, instruction_scale: 1.01, prologue_cycles: 436.0, scalar_scale: 1.86}
  MemSet: {code: 10600 B, instruction_scale: 0.547, prologue_cycles: 1380.0, scalar_scale: 2.33}
  Mish: {code: 367 B, instruction_scale: 1.1, prologue_cycles: 421.0, scalar_scale: 2.41}
  MoeFinalizeRoutingV2: {code: 4300 B, instruction_scale: 1.61, prologue_cycles: 259.0, scalar_scale: 0.926}
  MoeGatingTopK: {code: 5020 B, instruction_scale: 1.69, prologue_cycles: 2050.0, scalar_scale: 1.36}
  MoeGatingTopKSoftmax: {code: 4750 B, instruction_scale: 1.91, prologue_cycles: 1890.0, scalar_scale: 1.21}
  MoeReRouting: {code: 1230 B, instruction_scale: 1.57, prologue_cycles: 256.0, scalar_scale: 1.58}
  Mul: {code: 1440 B, instruction_scale: 1.23, prologue_cycles: 383.0, scalar_scale: 3.46}
  NLLLoss: {code: 5400 B, instruction_scale: 1.85, prologue_cycles: 3840.0, scalar_scale: 0.503}
  OnesLike: {code: 2140 B, instruction_scale: 2.27, prologue_cycles: 385.0, scalar_scale: 2.63}
  Pack: {instruction_scale: 0.526, scalar_scale: 2.32}
  Pow: {code: 1590 B, instruction_scale: 1.09, prologue_cycles: 445.0, scalar_scale: 2.7}
  QuantBatchMatmulV3: {code: 5050 B, instruction_scale: 1.03, prologue_cycles: 361.0, scalar_scale: 5.41}
  Range: {code: 10300 B, instruction_scale: 1.01, prologue_cycles: 691.0, scalar_scale: 3.02}
  RealDiv: {code: 1490 B, instruction_scale: 1.79, prologue_cycles: 307.0, scalar_scale: 3.48}
  ReduceSum: {code: 6070 B, instruction_scale: 0.483, prologue_cycles: 3970.0, scalar_scale: 0.581}
  Relu: {code: 1470 B, instruction_scale: 1.07, prologue_cycles: 568.0, scalar_scale: 2.43}
  ReluGrad: {code: 2540 B, instruction_scale: 1.09, prologue_cycles: 469.0, scalar_scale: 2.38}
  ResizeBilinearV2: {code: 3950 B, instruction_scale: 0.901, prologue_cycles: 3700.0, scalar_scale: 0.919}
  RmsNorm: {code: 1260 B, instruction_scale: 1.13, prologue_cycles: 5060.0, scalar_scale: 1.04}
  RotaryPositionEmbedding: {code: 17300 B, instruction_scale: 0.879, prologue_cycles: 518.0, scalar_scale: 7.14}
  RotaryPositionEmbeddingGrad: {instruction_scale: 0.895, scalar_scale: 5.9}
  ScatterElementsV2: {code: 5570 B, instruction_scale: 1.57, prologue_cycles: 261.0, scalar_scale: 0.95}
  Sigmoid: {code: 200 B, instruction_scale: 0.903, prologue_cycles: 390.0, scalar_scale: 2.31}
  Sin: {instruction_scale: 1.0, scalar_scale: 1.29}
  Slice: {code: 3860 B, instruction_scale: 0.0147, prologue_cycles: 1350.0, scalar_scale: 3.45}
  SoftmaxV2: {code: 2730 B, instruction_scale: 1.43, prologue_cycles: 2740.0, scalar_scale: 0.589}
  StridedSlice: {code: 832 B, instruction_scale: 4.78, prologue_cycles: 148.0, scalar_scale: 1.49}
  Sub: {code: 1890 B, instruction_scale: 1.69, prologue_cycles: 365.0, scalar_scale: 3.48}
  SwiGlu: {code: 4380 B, instruction_scale: 0.993, prologue_cycles: 1300.0, scalar_scale: 4.22}
  SwiGluGrad: {instruction_scale: 1.08, scalar_scale: 5.21}
  TensorMove: {code: 1210 B, instruction_scale: 0.0336, prologue_cycles: 1270.0, scalar_scale: 0.524}
  TopKV2: {code: 4570 B, instruction_scale: 1.31, prologue_cycles: 1910.0, scalar_scale: 1.53}
  TransData: {code: 4030 B, instruction_scale: 0.847, prologue_cycles: 3950.0, scalar_scale: 3.8}
  Transpose: {code: 5140 B, instruction_scale: 0.155, prologue_cycles: 2950.0, scalar_scale: 7.51}
  Tril: {instruction_scale: 1.34, scalar_scale: 3.4}
  WeightQuantBatchMatmulV2: {code: 7480 B, instruction_scale: 0.633, prologue_cycles: 349.0, scalar_scale: 7.36}
  ZerosLike: {code: 1700 B, instruction_scale: 1.25, prologue_cycles: 379.0, scalar_scale: 3.47}
l2: {contention: 1.6, usable: 0.653}
launch: {base: 0.428 us, first_core_share: 0.13, per_core: 21.5 ns}
transfers: {burst_cycles: 4.75, burst_overhead: 33.8 B, interval: 11.4 ns}
vector:
  emulation: {int64: 57.0}
marks:
- fitted: bench.csv, alexnet-train-910b2.csv, qwen3-train-last-stage-910b4.csv, longcat-decode-a3.csv.gz,
    a3-sweeps.csv, dsv3-decode-byshape-a3.csv, glm5-decode-byshape-a3.csv, qwen3-32b-prefill-byshape-a3.csv,
    add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [classes, cube.unaligned_rate, hbm.efficiency, hbm.latency, hbm.write_efficiency, kernels, l2.contention,
    l2.usable, launch.base, launch.first_core_share, launch.per_core, transfers.burst_cycles, transfers.burst_overhead,
    transfers.interval, vector.emulation.int64]
