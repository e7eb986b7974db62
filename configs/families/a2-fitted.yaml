# Made by `npusim calibrate`.
version: 2
extends: a2.yaml
cube: {unaligned_rate: 17.4 B/cycle}
hbm: {efficiency: 0.898, latency: 54.6 ns, write_efficiency: 0.881}
l2: {contention: 1.52, usable: 0.674}
launch: {base: 0.316 us, first_core_share: 0.15, per_core: 12.7 ns}
transfers: {interval: 11.2 ns}
vector:
  emulation: {int64: 51.2}
classes:
  attention: {code: 6630 B, instruction_scale: 1.29, prologue_cycles: 483.0, scalar_scale: 0.172, spread: 1.65}
  elementwise: {code: 1730 B, instruction_scale: 1.16, prologue_cycles: 425.0, scalar_scale: 3.08, spread: 1.65}
  indexing: {code: 4250 B, instruction_scale: 1.61, prologue_cycles: 232.0, scalar_scale: 0.929, spread: 1.65}
  layout: {code: 3900 B, instruction_scale: 0.606, prologue_cycles: 1050.0, scalar_scale: 2.36, spread: 1.65}
  matmul: {code: 2750 B, instruction_scale: 1.2, prologue_cycles: 762.0, scalar_scale: 6.23, spread: 1.65}
  reduction: {code: 3700 B, instruction_scale: 1.48, prologue_cycles: 2760.0, scalar_scale: 0.606, spread: 1.65}
  scan_sort: {code: 4800 B, instruction_scale: 1.45, prologue_cycles: 2070.0, scalar_scale: 1.36, spread: 1.65}
  window: {code: 4770 B, instruction_scale: 0.751, prologue_cycles: 3380.0, scalar_scale: 1.48, spread: 1.65}
kernels:
  AdaptiveAvgPool3d: {code: 4580 B, instruction_scale: 0.784, prologue_cycles: 3990.0, scalar_scale: 1.07,
    spread: 1.25}
  Add: {code: 1670 B, instruction_scale: 1.11, prologue_cycles: 330.0, scalar_scale: 1.62, spread: 1.42}
  AddRmsNorm: {code: 1080 B, instruction_scale: 1.5, prologue_cycles: 819.0, scalar_scale: 0.578, spread: 1.55}
  AddRmsNormDynamicQuant: {code: 1730 B, instruction_scale: 1.86, prologue_cycles: 1820.0, scalar_scale: 0.599,
    spread: 1.17}
  AiInfraAggregateHiddenGrad: {code: 6590 B, instruction_scale: 2.04, prologue_cycles: 2860.0, scalar_scale: 0.607,
    spread: 1.3}
  AiInfraManifoldConstrainedHyperConnectionPostGrad: {code: 56200 B, instruction_scale: 2.56, prologue_cycles: 2770.0,
    scalar_scale: 0.604, spread: 1.11}
  ApplyAdamW: {code: 9030 B, instruction_scale: 0.968, prologue_cycles: 427.0, scalar_scale: 2.99, spread: 1.14}
  ApplyAdamWV2: {code: 4830 B, instruction_scale: 1.04, prologue_cycles: 1570.0, scalar_scale: 3.33, spread: 1.18}
  ApplyRotaryPosEmb: {code: 2020 B, instruction_scale: 1.87, prologue_cycles: 428.0, scalar_scale: 3.07,
    spread: 1.2}
  ArgMaxV2: {code: 3760 B, instruction_scale: 1.72, prologue_cycles: 2340.0, scalar_scale: 0.86, spread: 1.22}
  ArgMaxWithValue: {instruction_scale: 1.16, scalar_scale: 0.475}
  AscendQuantV2: {code: 4470 B, instruction_scale: 1.18, prologue_cycles: 464.0, scalar_scale: 3.36, spread: 1.37}
  AutomaticBufferFusionOp: {code: 3360 B, instruction_scale: 3.12, prologue_cycles: 406.0, scalar_scale: 3.24,
    spread: 1.52}
  BroadcastTo: {code: 2240 B, instruction_scale: 0.889, prologue_cycles: 533.0, scalar_scale: 2.15, spread: 1.57}
  Cast: {code: 1080 B, instruction_scale: 1.37, prologue_cycles: 403.0, scalar_scale: 0.988, spread: 1.26}
  ConcatD: {code: 2620 B, instruction_scale: 1.03, prologue_cycles: 472.0, scalar_scale: 1.84, spread: 1.81}
  Conv2D: {code: 2780 B, instruction_scale: 1.04, prologue_cycles: 2750.0, spread: 1.3}
  Conv2DBackpropFilter: {code: 6140 B, instruction_scale: 1.04, prologue_cycles: 3480.0, spread: 1.23}
  Conv3DBackpropFilter: {code: 9940 B, instruction_scale: 1.66, prologue_cycles: 3420.0, spread: 1.22}
  Cos: {instruction_scale: 1.01, scalar_scale: 2.07}
  Cummin: {code: 4640 B, instruction_scale: 0.94, prologue_cycles: 2070.0, scalar_scale: 1.37, spread: 1.34}
  DequantSwigluQuant: {code: 1790 B, instruction_scale: 1.3, prologue_cycles: 4240.0, scalar_scale: 0.399,
    spread: 1.26}
  DropOutDoMask: {instruction_scale: 1.16, scalar_scale: 12.3}
  DynamicQuant: {code: 3770 B, instruction_scale: 1.43, prologue_cycles: 2050.0, scalar_scale: 0.547,
    spread: 1.25}
  Equal: {code: 2100 B, instruction_scale: 0.818, prologue_cycles: 441.0, scalar_scale: 3.11, spread: 1.26}
  Exp: {instruction_scale: 1.02, scalar_scale: 2.13}
  FlashAttention: {code: 6070 B, instruction_scale: 0.831, prologue_cycles: 482.0, scalar_scale: 0.169,
    spread: 1.26}
  ForeachAddList: {instruction_scale: 1.57, scalar_scale: 7.05}
  ForeachAddcdivScalar: {code: 5230 B, instruction_scale: 1.31, prologue_cycles: 428.0, scalar_scale: 3.25,
    spread: 1.15}
  ForeachMulScalar: {instruction_scale: 0.988, scalar_scale: 3.4}
  ForeachNorm: {code: 6310 B, instruction_scale: 1.32, prologue_cycles: 2840.0, scalar_scale: 0.607, spread: 1.16}
  FusedInferAttentionScore: {code: 10100 B, instruction_scale: 1.04, prologue_cycles: 484.0, scalar_scale: 0.184,
    spread: 1.19}
  GatherElements: {code: 1770 B, instruction_scale: 1.61, prologue_cycles: 204.0, scalar_scale: 0.987,
    spread: 1.64}
  GatherElementsV2: {code: 3680 B, instruction_scale: 1.72, prologue_cycles: 2660.0, scalar_scale: 1.0}
  Gcd: {code: 1730 B, instruction_scale: 1.16, prologue_cycles: 425.0, scalar_scale: 0.721, spread: 34.2}
  Gelu: {code: 324 B, instruction_scale: 1.18, prologue_cycles: 388.0, scalar_scale: 2.67, spread: 1.08}
  GreaterEqual: {instruction_scale: 1.18, scalar_scale: 3.15}
  GridSample: {code: 6380 B, instruction_scale: 0.992, prologue_cycles: 3630.0, scalar_scale: 1.23, spread: 1.12}
  GroupNorm: {code: 1150 B, instruction_scale: 1.1, prologue_cycles: 2340.0, scalar_scale: 1.36, spread: 1.28}
  GroupedMatmul: {code: 3330 B, instruction_scale: 1.42, prologue_cycles: 769.0, scalar_scale: 22.1, spread: 1.25}
  GroupedMatmulSwigluQuant: {code: 1540 B, instruction_scale: 1.77, prologue_cycles: 738.0, scalar_scale: 5.71,
    spread: 1.15}
  Index: {instruction_scale: 1.61, scalar_scale: 1.01}
  IndexPutV2: {instruction_scale: 1.58, scalar_scale: 0.944}
  InplaceIndexAddWithSorted: {code: 4330 B, instruction_scale: 1.72, prologue_cycles: 233.0, scalar_scale: 0.881,
    spread: 1.38}
  InplaceScatterAdd: {code: 1190 B, instruction_scale: 1.61, prologue_cycles: 229.0, scalar_scale: 0.96,
    spread: 1.37}
  Less: {instruction_scale: 1.03, scalar_scale: 3.09}
  LogSoftmaxGrad: {instruction_scale: 1.74, scalar_scale: 0.612}
  LogSoftmaxV2: {code: 8650 B, instruction_scale: 0.887, prologue_cycles: 4590.0, scalar_scale: 0.611,
    spread: 1.75}
  LogicalNot: {instruction_scale: 2.07, scalar_scale: 3.16}
  LpNormV2: {code: 630 B, instruction_scale: 1.23, prologue_cycles: 3280.0, scalar_scale: 0.608, spread: 1.41}
  MatMulV2: {code: 1750 B, instruction_scale: 1.12, prologue_cycles: 800.0, spread: 1.29}
  MaxPoolGradWithArgmaxV1: {instruction_scale: 0.356, scalar_scale: 16.8, spread: 1.35}
  MaxPoolWithArgmaxV1: {code: 16700 B, instruction_scale: 1.06, prologue_cycles: 3440.0, scalar_scale: 16.7,
    spread: 1.51}
  Maximum: {code: 841 B, instruction_scale: 1.12, prologue_cycles: 410.0, scalar_scale: 1.96, spread: 1.33}
  MemSet: {code: 4300 B, instruction_scale: 0.602, prologue_cycles: 1140.0, scalar_scale: 2.38}
  Mish: {code: 476 B, instruction_scale: 1.11, prologue_cycles: 400.0, scalar_scale: 2.75, spread: 1.1}
  MoeFinalizeRoutingV2: {code: 4510 B, instruction_scale: 1.51, prologue_cycles: 232.0, scalar_scale: 0.914,
    spread: 1.24}
  MoeGatingTopK: {code: 4910 B, instruction_scale: 1.69, prologue_cycles: 2050.0, scalar_scale: 1.36,
    spread: 1.36}
  MoeGatingTopKSoftmax: {code: 4940 B, instruction_scale: 1.91, prologue_cycles: 2080.0, scalar_scale: 1.21,
    spread: 1.16}
  MoeReRouting: {code: 1470 B, instruction_scale: 1.61, prologue_cycles: 229.0, scalar_scale: 1.56, spread: 1.21}
  Mul: {code: 1620 B, instruction_scale: 1.23, prologue_cycles: 375.0, scalar_scale: 3.46, spread: 1.38}
  NLLLoss: {code: 5930 B, instruction_scale: 1.49, prologue_cycles: 2810.0, scalar_scale: 0.492}
  NLLLossGrad: {instruction_scale: 1.81, scalar_scale: 0.603}
  OnesLike: {code: 2230 B, instruction_scale: 2.31, prologue_cycles: 367.0, scalar_scale: 2.91, spread: 1.45}
  Pack: {instruction_scale: 0.579, scalar_scale: 2.4}
  Pow: {code: 1630 B, instruction_scale: 1.13, prologue_cycles: 416.0, scalar_scale: 3.01}
  QuantBatchMatmulV3: {code: 4720 B, instruction_scale: 1.05, prologue_cycles: 839.0, scalar_scale: 5.55,
    spread: 1.21}
  Range: {code: 9570 B, instruction_scale: 1.06, prologue_cycles: 641.0, scalar_scale: 3.42, spread: 3.23}
  RealDiv: {code: 1610 B, instruction_scale: 1.79, prologue_cycles: 308.0, scalar_scale: 3.49, spread: 1.17}
  ReduceSum: {code: 6820 B, instruction_scale: 0.496, prologue_cycles: 3090.0, scalar_scale: 0.593, spread: 1.75}
  Relu: {code: 1700 B, instruction_scale: 1.07, prologue_cycles: 538.0, scalar_scale: 2.74, spread: 1.65}
  ReluGrad: {code: 2750 B, instruction_scale: 1.1, prologue_cycles: 447.0, scalar_scale: 2.49, spread: 1.17}
  ResizeBilinearV2: {code: 3490 B, instruction_scale: 0.626, prologue_cycles: 3220.0, scalar_scale: 1.06,
    spread: 1.22}
  RmsNorm: {code: 1260 B, instruction_scale: 1.15, prologue_cycles: 5060.0, scalar_scale: 1.06, spread: 1.32}
  RotaryPositionEmbedding: {instruction_scale: 0.88, scalar_scale: 7.15}
  RotaryPositionEmbeddingGrad: {instruction_scale: 0.896, scalar_scale: 5.91}
  ScatterElementsV2: {code: 4690 B, instruction_scale: 1.61, prologue_cycles: 232.0, scalar_scale: 0.953,
    spread: 1.26}
  Sigmoid: {code: 354 B, instruction_scale: 0.938, prologue_cycles: 391.0, scalar_scale: 2.73, spread: 1.13}
  Sin: {instruction_scale: 0.999, scalar_scale: 1.35}
  Slice: {code: 4440 B, instruction_scale: 0.0147, prologue_cycles: 1040.0, scalar_scale: 4.61, spread: 1.59}
  SoftmaxV2: {code: 3040 B, instruction_scale: 1.43, prologue_cycles: 2270.0, scalar_scale: 0.601, spread: 1.27}
  StridedSlice: {code: 1040 B, instruction_scale: 4.78, prologue_cycles: 147.0, scalar_scale: 1.5, spread: 1.17}
  Sub: {code: 2060 B, instruction_scale: 1.69, prologue_cycles: 359.0, scalar_scale: 3.49, spread: 1.2}
  SwiGlu: {code: 4880 B, instruction_scale: 0.993, prologue_cycles: 644.0, scalar_scale: 4.35, spread: 1.98}
  SwiGluGrad: {instruction_scale: 1.08, scalar_scale: 5.21}
  TensorMove: {code: 1850 B, instruction_scale: 0.0342, prologue_cycles: 1250.0, scalar_scale: 0.542,
    spread: 2.32}
  TopKV2: {code: 4710 B, instruction_scale: 1.31, prologue_cycles: 2100.0, scalar_scale: 1.53, spread: 1.17}
  TransData: {code: 4050 B, instruction_scale: 0.879, prologue_cycles: 4000.0, scalar_scale: 3.8, spread: 1.34}
  Transpose: {code: 5330 B, instruction_scale: 0.157, prologue_cycles: 3030.0, scalar_scale: 7.76, spread: 1.44}
  Tril: {instruction_scale: 1.44, scalar_scale: 3.91}
  WeightQuantBatchMatmulV2: {code: 7430 B, instruction_scale: 0.628, prologue_cycles: 771.0, scalar_scale: 5.45,
    spread: 1.33}
  ZerosLike: {code: 1750 B, instruction_scale: 1.26, prologue_cycles: 359.0, scalar_scale: 3.93, spread: 1.5}
  Conv2DBackpropInput: {spread: 1.48}
  Fill: {spread: 1.2}
  GatherV2: {spread: 1.38}
  RmsNormGrad: {spread: 1.55}
marks:
- fitted: bench.csv, a3-sweeps.csv, dsv3-decode-byshape-a3.csv, glm5-decode-byshape-a3.csv, qwen3-32b-prefill-byshape-a3.csv,
    alexnet-train-910b2.csv, qwen3-train-last-stage-910b4.csv, longcat-decode-a3.csv.gz, add_fp16_8192x8192.csv,
    dma_all_cores.csv
  keys: [cube.unaligned_rate, hbm.efficiency, hbm.latency, hbm.write_efficiency, l2.contention, l2.usable,
    launch.base, launch.first_core_share, launch.per_core, transfers.interval, vector.emulation.int64,
    classes, kernels]
