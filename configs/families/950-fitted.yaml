# Made by `npusim calibrate`.
version: 2
extends: 950.yaml
hbm: {efficiency: 0.929, latency: 94.7 ns, write_efficiency: 0.874}
launch: {base: 0.34 us, first_core_share: 0.105, per_core: 4.37 ns}
transfers: {burst_cycles: 5.24, burst_overhead: 13.2 B, interval: 24 ns}
classes:
  elementwise: {code: 9 B, instruction_scale: 1.37, prologue_cycles: 684.0, scalar_scale: 0.259, spread: 1.37}
  indexing: {code: 813 B, instruction_scale: 1.07, prologue_cycles: 430.0, scalar_scale: 1.1, spread: 1.37}
  layout: {code: 1640 B, instruction_scale: 2.01, prologue_cycles: 366.0, scalar_scale: 0.969}
  matmul: {code: 1470 B, instruction_scale: 0.277, prologue_cycles: 516.0, scalar_scale: 0.386, spread: 1.37}
  reduction: {code: 810 B, instruction_scale: 2.76, prologue_cycles: 473.0, scalar_scale: 0.796, spread: 1.46}
  scan_sort: {code: 1830 B, instruction_scale: 1.62, prologue_cycles: 502.0, scalar_scale: 1.09, spread: 1.37}
  window: {code: 571 B, instruction_scale: 1.04, prologue_cycles: 7750.0, scalar_scale: 0.943, spread: 3.74}
kernels:
  AdaptiveAvgPool3d: {code: 522 B, instruction_scale: 1.04, prologue_cycles: 5520.0, scalar_scale: 0.937,
    spread: 1.44}
  AddRmsNormDynamicMxQuant: {code: 718 B, instruction_scale: 1.84, prologue_cycles: 464.0, scalar_scale: 0.805,
    spread: 1.15}
  AddRmsNormDynamicQuant: {code: 716 B, instruction_scale: 2.87, prologue_cycles: 521.0, scalar_scale: 0.808,
    spread: 1.15}
  ApplyAdamW: {code: 9 B, instruction_scale: 1.81, prologue_cycles: 717.0, scalar_scale: 0.259, spread: 1.2}
  ApplyRotaryPosEmb: {code: 9 B, instruction_scale: 1.37, prologue_cycles: 689.0, scalar_scale: 0.259,
    spread: 1.17}
  ArgMaxV2: {code: 503 B, instruction_scale: 3.24, prologue_cycles: 425.0, scalar_scale: 0.775, spread: 1.18}
  AscendAntiQuantV2: {code: 9 B, instruction_scale: 1.11, prologue_cycles: 3300.0, scalar_scale: 0.26,
    spread: 1.11}
  AutomaticBufferFusionOp: {code: 9 B, instruction_scale: 2.36, prologue_cycles: 421.0, scalar_scale: 0.252,
    spread: 1.25}
  BroadcastTo: {code: 2720 B, instruction_scale: 2.01, prologue_cycles: 367.0, scalar_scale: 0.968}
  Cast: {code: 9 B, instruction_scale: 1.44, prologue_cycles: 4930.0, scalar_scale: 0.259}
  ConcatD: {code: 1710 B, instruction_scale: 2.04, prologue_cycles: 368.0, scalar_scale: 0.968}
  Conv2D: {code: 686 B, instruction_scale: 1.21, prologue_cycles: 8470.0, spread: 1.25}
  Conv3DBackpropFilter: {code: 572 B, instruction_scale: 3.92, prologue_cycles: 86700.0, spread: 1.27}
  Cummin: {code: 3430 B, instruction_scale: 1.76, prologue_cycles: 512.0, scalar_scale: 0.898, spread: 1.21}
  DequantSwigluQuant: {code: 1820 B, instruction_scale: 2.95, prologue_cycles: 516.0, scalar_scale: 0.809,
    spread: 1.26}
  DynamicMxQuant: {code: 530 B, instruction_scale: 2.48, prologue_cycles: 459.0, scalar_scale: 0.789,
    spread: 1.47}
  DynamicQuant: {code: 660 B, instruction_scale: 2.45, prologue_cycles: 459.0, scalar_scale: 0.792, spread: 1.17}
  ForeachAddcdivScalar: {code: 9 B, instruction_scale: 1.61, prologue_cycles: 5230.0, scalar_scale: 0.259,
    spread: 1.09}
  ForeachNorm: {code: 2120 B, instruction_scale: 4.21, prologue_cycles: 481.0, scalar_scale: 0.8, spread: 1.13}
  FusedInferAttentionScore: {code: 3500 B, instruction_scale: 0.422, prologue_cycles: 505.0, scalar_scale: 0.912,
    spread: 1.27}
  GatherElements: {code: 707 B, instruction_scale: 1.07, prologue_cycles: 443.0, scalar_scale: 1.13, spread: 1.27}
  Gcd: {code: 9 B, instruction_scale: 0.812, prologue_cycles: 669.0, scalar_scale: 0.259, spread: 2.41}
  Gelu: {code: 9 B, instruction_scale: 1.38, prologue_cycles: 461.0, scalar_scale: 0.253, spread: 1.16}
  GridSample: {code: 538 B, instruction_scale: 0.973, prologue_cycles: 7720.0, scalar_scale: 0.943, spread: 1.8}
  GroupNorm: {code: 1790 B, instruction_scale: 5.23, prologue_cycles: 520.0, scalar_scale: 0.797, spread: 1.52}
  GroupedMatmul: {code: 1350 B, instruction_scale: 1.22, prologue_cycles: 512.0, spread: 1.3}
  GroupedMatmulSwigluQuant: {code: 2060 B, instruction_scale: 0.286, prologue_cycles: 524.0, scalar_scale: 0.386,
    spread: 1.26}
  LogSoftmaxV2: {code: 2780 B, instruction_scale: 1.56, prologue_cycles: 476.0, scalar_scale: 0.789, spread: 1.7}
  LpNormV2: {code: 818 B, instruction_scale: 2.78, prologue_cycles: 474.0, scalar_scale: 0.798, spread: 1.39}
  Maximum: {code: 9 B, instruction_scale: 2.1, prologue_cycles: 682.0, scalar_scale: 0.26, spread: 1.17}
  Mish: {code: 9 B, instruction_scale: 0.876, prologue_cycles: 519.0, scalar_scale: 0.254, spread: 1.13}
  MoeFinalizeRoutingV2: {code: 984 B, instruction_scale: 1.07, prologue_cycles: 443.0, scalar_scale: 1.11,
    spread: 1.19}
  MoeGatingTopKSoftmax: {code: 1250 B, instruction_scale: 1.38, prologue_cycles: 491.0, scalar_scale: 1.15,
    spread: 1.12}
  MoeReRouting: {code: 2130 B, instruction_scale: 1.06, prologue_cycles: 436.0, scalar_scale: 0.866, spread: 1.2}
  Mul: {code: 9 B, instruction_scale: 1.26, prologue_cycles: 571.0, scalar_scale: 0.258, spread: 1.15}
  NLLLoss: {code: 852 B, instruction_scale: 2.91, prologue_cycles: 476.0, scalar_scale: 0.805}
  OnesLike: {code: 9 B, instruction_scale: 1.37, prologue_cycles: 691.0, scalar_scale: 0.259}
  Pow: {code: 9 B, instruction_scale: 1.38, prologue_cycles: 750.0, scalar_scale: 0.26}
  QuantBatchMatmulV3: {code: 1630 B, instruction_scale: 0.275, prologue_cycles: 521.0, scalar_scale: 0.374,
    spread: 1.15}
  ResizeBilinearV2: {code: 545 B, instruction_scale: 1.09, prologue_cycles: 6640.0, scalar_scale: 0.94,
    spread: 1.18}
  RmsNorm: {code: 531 B, instruction_scale: 2.85, prologue_cycles: 449.0, scalar_scale: 0.778, spread: 1.2}
  ScatterElements: {code: 785 B, instruction_scale: 1.03, prologue_cycles: 428.0, scalar_scale: 1.1, spread: 1.19}
  Sigmoid: {code: 9 B, instruction_scale: 1.64, prologue_cycles: 534.0, scalar_scale: 0.253, spread: 1.17}
  SoftmaxV2: {code: 490 B, instruction_scale: 1.47, prologue_cycles: 445.0, scalar_scale: 0.779, spread: 1.16}
  SwiGlu: {code: 10 B, instruction_scale: 0.537, prologue_cycles: 2840.0, scalar_scale: 0.26, spread: 1.18}
  TensorMove: {code: 1540 B, instruction_scale: 1.97, prologue_cycles: 364.0, scalar_scale: 0.966}
  TopKV2: {code: 1800 B, instruction_scale: 1.72, prologue_cycles: 502.0, scalar_scale: 1.23, spread: 1.25}
  Transpose: {code: 1190 B, instruction_scale: 2.09, prologue_cycles: 350.0, scalar_scale: 0.97, spread: 1.3}
  UnsortedSegmentSum: {code: 395 B, instruction_scale: 1.14, prologue_cycles: 400.0, scalar_scale: 1.34,
    spread: 1.25}
  WeightQuantBatchMatmulV2: {code: 991 B, instruction_scale: 0.257, prologue_cycles: 512.0, scalar_scale: 0.367,
    spread: 1.16}
  ZerosLike: {code: 9 B, instruction_scale: 1.29, prologue_cycles: 610.0, scalar_scale: 0.259}
marks:
- fitted: bench.csv, add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [hbm.efficiency, hbm.latency, hbm.write_efficiency, launch.base, launch.first_core_share, launch.per_core,
    transfers.burst_cycles, transfers.burst_overhead, transfers.interval, classes, kernels]
