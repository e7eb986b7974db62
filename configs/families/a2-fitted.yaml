# Made by `npusim calibrate`.
version: 2
extends: a2.yaml
classes:
  attention: {code: 6760 B, instruction_scale: 1.34, prologue_cycles: 487.0, scalar_scale: 0.201, spread: 1.66}
  elementwise: {code: 1760 B, instruction_scale: 1.14, prologue_cycles: 421.0, scalar_scale: 3.05, spread: 1.66}
  indexing: {code: 4290 B, instruction_scale: 1.61, prologue_cycles: 233.0, scalar_scale: 0.929, spread: 1.66}
  layout: {code: 3570 B, instruction_scale: 0.566, prologue_cycles: 1070.0, scalar_scale: 2.32, spread: 1.66}
  matmul: {code: 2820 B, instruction_scale: 1.17, prologue_cycles: 530.0, scalar_scale: 6.62, spread: 1.66}
  reduction: {code: 3670 B, instruction_scale: 1.5, prologue_cycles: 2750.0, scalar_scale: 0.607, spread: 1.66}
  scan_sort: {code: 4760 B, instruction_scale: 1.45, prologue_cycles: 2070.0, scalar_scale: 1.36, spread: 1.66}
  window: {code: 4820 B, instruction_scale: 0.754, prologue_cycles: 3460.0, scalar_scale: 1.49, spread: 1.66}
cube: {unaligned_rate: 17 B/cycle}
hbm: {efficiency: 0.93, latency: 57.7 ns, write_efficiency: 0.821}
kernels:
  AdaptiveAvgPool3d: {code: 4530 B, instruction_scale: 0.788, prologue_cycles: 4060.0, scalar_scale: 1.06,
    spread: 1.25}
  Add: {code: 1660 B, instruction_scale: 1.11, prologue_cycles: 329.0, scalar_scale: 1.62, spread: 1.39}
  AddRmsNorm: {code: 1030 B, instruction_scale: 1.5, prologue_cycles: 818.0, scalar_scale: 0.578, spread: 1.55}
  AddRmsNormDynamicQuant: {code: 1700 B, instruction_scale: 1.86, prologue_cycles: 1820.0, scalar_scale: 0.598,
    spread: 1.17}
  AiInfraAggregateHiddenGrad: {code: 60500 B, instruction_scale: 1.44, prologue_cycles: 2760.0, scalar_scale: 0.608,
    spread: 1.16}
  AiInfraManifoldConstrainedHyperConnectionPostGrad: {code: 56200 B, instruction_scale: 2.56, prologue_cycles: 2760.0,
    scalar_scale: 0.605, spread: 1.11}
  ApplyAdamW: {code: 9020 B, instruction_scale: 0.966, prologue_cycles: 422.0, scalar_scale: 2.98, spread: 1.14}
  ApplyAdamWV2: {code: 3540 B, instruction_scale: 1.04, prologue_cycles: 2410.0, scalar_scale: 3.21, spread: 1.18}
  ApplyRotaryPosEmb: {code: 2020 B, instruction_scale: 1.9, prologue_cycles: 423.0, scalar_scale: 3.05,
    spread: 1.22}
  ArgMaxV2: {code: 3750 B, instruction_scale: 1.71, prologue_cycles: 2340.0, scalar_scale: 0.86, spread: 1.22}
  ArgMaxWithValue: {instruction_scale: 1.16, scalar_scale: 0.475}
  AscendQuantV2: {code: 4430 B, instruction_scale: 1.16, prologue_cycles: 459.0, scalar_scale: 3.33, spread: 1.38}
  AutomaticBufferFusionOp: {code: 3350 B, instruction_scale: 3.08, prologue_cycles: 403.0, scalar_scale: 3.22,
    spread: 1.49}
  BroadcastTo: {code: 2190 B, instruction_scale: 0.882, prologue_cycles: 536.0, scalar_scale: 2.11, spread: 1.56}
  Cast: {code: 1050 B, instruction_scale: 1.37, prologue_cycles: 406.0, scalar_scale: 0.956, spread: 1.27}
  ConcatD: {code: 2510 B, instruction_scale: 0.987, prologue_cycles: 484.0, scalar_scale: 1.82, spread: 1.68}
  Conv2D: {code: 2740 B, instruction_scale: 1.03, prologue_cycles: 2790.0, spread: 1.3}
  Conv2DBackpropFilter: {code: 6160 B, instruction_scale: 1.04, prologue_cycles: 3560.0, spread: 1.24}
  Conv2DBackpropInput: {spread: 1.51}
  Conv3DBackpropFilter: {code: 9680 B, instruction_scale: 1.66, prologue_cycles: 3500.0, spread: 1.22}
  Cos: {instruction_scale: 1.01, scalar_scale: 2.07}
  Cummin: {code: 4610 B, instruction_scale: 0.943, prologue_cycles: 2070.0, scalar_scale: 1.37, spread: 1.34}
  DequantSwigluQuant: {code: 1760 B, instruction_scale: 1.3, prologue_cycles: 4240.0, scalar_scale: 0.399,
    spread: 1.27}
  DropOutDoMask: {instruction_scale: 1.15, scalar_scale: 12.3}
  DynamicQuant: {code: 3730 B, instruction_scale: 1.43, prologue_cycles: 2050.0, scalar_scale: 0.547,
    spread: 1.3}
  Equal: {code: 2090 B, instruction_scale: 0.786, prologue_cycles: 436.0, scalar_scale: 3.09, spread: 1.29}
  Exp: {instruction_scale: 1.02, scalar_scale: 2.1}
  Fill: {spread: 1.31}
  FlashAttention: {code: 5920 B, instruction_scale: 1.16, prologue_cycles: 486.0, scalar_scale: 0.2, spread: 1.26}
  ForeachAddList: {instruction_scale: 1.57, scalar_scale: 7.05}
  ForeachAddcdivScalar: {code: 5360 B, instruction_scale: 1.3, prologue_cycles: 423.0, scalar_scale: 3.26,
    spread: 1.15}
  ForeachMulScalar: {instruction_scale: 0.987, scalar_scale: 3.4}
  ForeachNorm: {code: 6350 B, instruction_scale: 1.32, prologue_cycles: 2830.0, scalar_scale: 0.607, spread: 1.16}
  FusedInferAttentionScore: {code: 10300 B, instruction_scale: 1.05, prologue_cycles: 488.0, scalar_scale: 0.229,
    spread: 1.2}
  GatherElements: {code: 1740 B, instruction_scale: 1.61, prologue_cycles: 204.0, scalar_scale: 0.987,
    spread: 1.7}
  GatherElementsV2: {code: 3780 B, instruction_scale: 1.72, prologue_cycles: 2670.0, scalar_scale: 1.0}
  GatherV2: {spread: 1.42}
  Gcd: {code: 1750 B, instruction_scale: 1.14, prologue_cycles: 421.0, scalar_scale: 0.721, spread: 34.3}
  Gelu: {code: 304 B, instruction_scale: 1.18, prologue_cycles: 381.0, scalar_scale: 2.63, spread: 1.09}
  GridSample: {code: 6520 B, instruction_scale: 0.985, prologue_cycles: 3720.0, scalar_scale: 1.24, spread: 1.12}
  GroupNorm: {code: 1130 B, instruction_scale: 1.1, prologue_cycles: 2320.0, scalar_scale: 1.36, spread: 1.28}
  GroupedMatmul: {code: 3350 B, instruction_scale: 1.39, prologue_cycles: 533.0, scalar_scale: 22.9, spread: 1.25}
  GroupedMatmulSwigluQuant: {code: 1520 B, instruction_scale: 1.77, prologue_cycles: 518.0, scalar_scale: 6.04,
    spread: 1.16}
  Index: {instruction_scale: 1.61, scalar_scale: 1.01}
  IndexPutV2: {instruction_scale: 1.58, scalar_scale: 0.944}
  InplaceIndexAddWithSorted: {code: 4300 B, instruction_scale: 1.71, prologue_cycles: 234.0, scalar_scale: 0.879,
    spread: 1.39}
  InplaceScatterAdd: {code: 1190 B, instruction_scale: 1.61, prologue_cycles: 230.0, scalar_scale: 0.96,
    spread: 1.36}
  LogSoftmaxGrad: {instruction_scale: 1.74, scalar_scale: 0.612}
  LogSoftmaxV2: {code: 8530 B, instruction_scale: 0.886, prologue_cycles: 4860.0, scalar_scale: 0.611,
    spread: 1.77}
  LogicalNot: {instruction_scale: 2.07, scalar_scale: 3.14}
  LpNormV2: {code: 617 B, instruction_scale: 1.74, prologue_cycles: 3200.0, scalar_scale: 0.606, spread: 1.45}
  MatMulV2: {code: 1620 B, instruction_scale: 1.12, prologue_cycles: 543.0, spread: 1.3}
  MaxPoolGradWithArgmaxV1: {instruction_scale: 0.356, scalar_scale: 16.8, spread: 1.34}
  MaxPoolWithArgmaxV1: {code: 16700 B, instruction_scale: 1.06, prologue_cycles: 3520.0, scalar_scale: 16.7,
    spread: 1.52}
  Maximum: {code: 870 B, instruction_scale: 1.01, prologue_cycles: 405.0, scalar_scale: 1.98, spread: 1.34}
  MemSet: {code: 3890 B, instruction_scale: 0.562, prologue_cycles: 1170.0, scalar_scale: 2.34}
  Mish: {code: 462 B, instruction_scale: 1.11, prologue_cycles: 395.0, scalar_scale: 2.72, spread: 1.1}
  MoeFinalizeRoutingV2: {code: 4480 B, instruction_scale: 1.53, prologue_cycles: 233.0, scalar_scale: 0.915,
    spread: 1.24}
  MoeGatingTopK: {code: 4890 B, instruction_scale: 1.69, prologue_cycles: 2050.0, scalar_scale: 1.36,
    spread: 1.35}
  MoeGatingTopKSoftmax: {code: 4900 B, instruction_scale: 1.91, prologue_cycles: 2070.0, scalar_scale: 1.21,
    spread: 1.16}
  MoeReRouting: {code: 1420 B, instruction_scale: 1.61, prologue_cycles: 230.0, scalar_scale: 1.59, spread: 1.2}
  Mul: {code: 1580 B, instruction_scale: 1.23, prologue_cycles: 375.0, scalar_scale: 3.47, spread: 1.38}
  NLLLoss: {code: 5900 B, instruction_scale: 1.5, prologue_cycles: 2800.0, scalar_scale: 0.497}
  NLLLossGrad: {instruction_scale: 1.82, scalar_scale: 0.603}
  OnesLike: {code: 2200 B, instruction_scale: 2.32, prologue_cycles: 366.0, scalar_scale: 2.9, spread: 1.44}
  Pack: {instruction_scale: 0.541, scalar_scale: 2.36}
  Pow: {code: 1630 B, instruction_scale: 1.11, prologue_cycles: 409.0, scalar_scale: 2.98}
  QuantBatchMatmulV3: {code: 4850 B, instruction_scale: 1.03, prologue_cycles: 563.0, scalar_scale: 5.99,
    spread: 1.21}
  Range: {code: 9580 B, instruction_scale: 1.04, prologue_cycles: 642.0, scalar_scale: 3.39, spread: 3.3}
  RealDiv: {code: 1580 B, instruction_scale: 1.79, prologue_cycles: 304.0, scalar_scale: 3.49, spread: 1.17}
  ReduceSum: {code: 6920 B, instruction_scale: 0.504, prologue_cycles: 3040.0, scalar_scale: 0.594, spread: 1.72}
  Relu: {code: 1660 B, instruction_scale: 1.07, prologue_cycles: 537.0, scalar_scale: 2.73, spread: 1.65}
  ReluGrad: {code: 2750 B, instruction_scale: 1.1, prologue_cycles: 447.0, scalar_scale: 2.48, spread: 1.18}
  ResizeBilinearV2: {code: 3500 B, instruction_scale: 0.625, prologue_cycles: 3280.0, scalar_scale: 1.04,
    spread: 1.26}
  RmsNorm: {code: 1280 B, instruction_scale: 1.15, prologue_cycles: 5080.0, scalar_scale: 1.06, spread: 1.32}
  RmsNormGrad: {spread: 1.56}
  RotaryPositionEmbedding: {instruction_scale: 0.881, scalar_scale: 7.15}
  RotaryPositionEmbeddingGrad: {instruction_scale: 0.896, scalar_scale: 5.91}
  ScatterElementsV2: {code: 4750 B, instruction_scale: 1.61, prologue_cycles: 233.0, scalar_scale: 0.955,
    spread: 1.26}
  Sigmoid: {code: 334 B, instruction_scale: 0.938, prologue_cycles: 385.0, scalar_scale: 2.71, spread: 1.15}
  Sin: {instruction_scale: 0.997, scalar_scale: 1.36}
  Slice: {code: 3710 B, instruction_scale: 0.0146, prologue_cycles: 993.0, scalar_scale: 5.08, spread: 1.54}
  SoftmaxV2: {code: 3040 B, instruction_scale: 1.42, prologue_cycles: 2260.0, scalar_scale: 0.599, spread: 1.28}
  StridedSlice: {code: 1000 B, instruction_scale: 4.78, prologue_cycles: 148.0, scalar_scale: 1.49, spread: 1.18}
  Sub: {code: 1960 B, instruction_scale: 1.69, prologue_cycles: 354.0, scalar_scale: 3.49, spread: 1.18}
  SwiGlu: {code: 4930 B, instruction_scale: 0.993, prologue_cycles: 617.0, scalar_scale: 4.36, spread: 2.2}
  SwiGluGrad: {instruction_scale: 1.08, scalar_scale: 5.21}
  TensorMove: {code: 1390 B, instruction_scale: 0.0406, prologue_cycles: 1250.0, scalar_scale: 0.535,
    spread: 2.23}
  TopKV2: {code: 4670 B, instruction_scale: 1.31, prologue_cycles: 2100.0, scalar_scale: 1.53, spread: 1.18}
  TransData: {code: 4170 B, instruction_scale: 0.882, prologue_cycles: 4010.0, scalar_scale: 3.79, spread: 1.34}
  Transpose: {code: 5300 B, instruction_scale: 0.155, prologue_cycles: 3110.0, scalar_scale: 7.73, spread: 1.42}
  Tril: {instruction_scale: 1.4, scalar_scale: 3.88}
  WeightQuantBatchMatmulV2: {code: 7590 B, instruction_scale: 0.64, prologue_cycles: 534.0, scalar_scale: 5.7,
    spread: 1.35}
  ZerosLike: {code: 1740 B, instruction_scale: 1.26, prologue_cycles: 355.0, scalar_scale: 3.92, spread: 1.48}
l2: {contention: 1.6, usable: 0.653}
launch: {base: 0.335 us, first_core_share: 0.148, per_core: 14.2 ns}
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
