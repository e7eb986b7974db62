# Made by `npusim calibrate`.
version: 2
extends: 950.yaml
hbm: {efficiency: 0.927, latency: 95.7 ns, write_efficiency: 0.884}
launch: {base: 0.313 us, first_core_share: 0.107, per_core: 3.95 ns}
transfers: {burst_cycles: 5.16, burst_overhead: 13.4 B, interval: 24 ns}
classes:
  elementwise: {code: 7 B, instruction_scale: 1.38, prologue_cycles: 726.0, scalar_scale: 0.202, spread: 1.37}
  indexing: {code: 836 B, instruction_scale: 1.07, prologue_cycles: 436.0, scalar_scale: 1.1, spread: 1.37}
  layout: {code: 1670 B, instruction_scale: 2.11, prologue_cycles: 337.0, scalar_scale: 0.951}
  matmul: {code: 1510 B, instruction_scale: 0.269, prologue_cycles: 526.0, scalar_scale: 0.313, spread: 1.37}
  reduction: {code: 804 B, instruction_scale: 2.75, prologue_cycles: 571.0, scalar_scale: 0.721, spread: 1.46}
  scan_sort: {code: 1870 B, instruction_scale: 1.64, prologue_cycles: 493.0, scalar_scale: 1.09, spread: 1.37}
  window: {code: 547 B, instruction_scale: 1.04, prologue_cycles: 7930.0, scalar_scale: 0.919, spread: 3.74}
kernels:
  AdaptiveAvgPool3d: {code: 503 B, instruction_scale: 1.04, prologue_cycles: 5630.0, scalar_scale: 0.914,
    spread: 1.44}
  AddRmsNormDynamicMxQuant: {code: 717 B, instruction_scale: 1.84, prologue_cycles: 559.0, scalar_scale: 0.729,
    spread: 1.15}
  AddRmsNormDynamicQuant: {code: 707 B, instruction_scale: 2.87, prologue_cycles: 647.0, scalar_scale: 0.73,
    spread: 1.15}
  ApplyAdamW: {code: 7 B, instruction_scale: 1.82, prologue_cycles: 763.0, scalar_scale: 0.202, spread: 1.2}
  ApplyRotaryPosEmb: {code: 7 B, instruction_scale: 1.39, prologue_cycles: 732.0, scalar_scale: 0.202,
    spread: 1.17}
  ArgMaxV2: {code: 505 B, instruction_scale: 3.24, prologue_cycles: 500.0, scalar_scale: 0.703, spread: 1.18}
  AscendAntiQuantV2: {code: 7 B, instruction_scale: 1.14, prologue_cycles: 3360.0, scalar_scale: 0.203,
    spread: 1.11}
  AutomaticBufferFusionOp: {code: 7 B, instruction_scale: 2.39, prologue_cycles: 430.0, scalar_scale: 0.198,
    spread: 1.25}
  BroadcastTo: {code: 2770 B, instruction_scale: 2.1, prologue_cycles: 339.0, scalar_scale: 0.95}
  Cast: {code: 7 B, instruction_scale: 1.46, prologue_cycles: 5080.0, scalar_scale: 0.202}
  ConcatD: {code: 1730 B, instruction_scale: 2.14, prologue_cycles: 340.0, scalar_scale: 0.95}
  Conv2D: {code: 667 B, instruction_scale: 1.21, prologue_cycles: 8590.0, spread: 1.25}
  Conv3DBackpropFilter: {code: 548 B, instruction_scale: 3.92, prologue_cycles: 86800.0, spread: 1.27}
  Cummin: {code: 3340 B, instruction_scale: 1.84, prologue_cycles: 502.0, scalar_scale: 0.899, spread: 1.21}
  DequantSwigluQuant: {code: 1810 B, instruction_scale: 2.94, prologue_cycles: 639.0, scalar_scale: 0.732,
    spread: 1.26}
  DynamicMxQuant: {code: 529 B, instruction_scale: 2.47, prologue_cycles: 549.0, scalar_scale: 0.715,
    spread: 1.47}
  DynamicQuant: {code: 672 B, instruction_scale: 2.38, prologue_cycles: 553.0, scalar_scale: 0.718, spread: 1.16}
  ForeachAddcdivScalar: {code: 7 B, instruction_scale: 1.61, prologue_cycles: 5350.0, scalar_scale: 0.202,
    spread: 1.09}
  ForeachNorm: {code: 2170 B, instruction_scale: 4.08, prologue_cycles: 582.0, scalar_scale: 0.722, spread: 1.13}
  FusedInferAttentionScore: {code: 3500 B, instruction_scale: 0.277, prologue_cycles: 505.0, scalar_scale: 0.828,
    spread: 1.29}
  GatherElements: {code: 731 B, instruction_scale: 1.07, prologue_cycles: 450.0, scalar_scale: 1.13, spread: 1.27}
  Gcd: {code: 7 B, instruction_scale: 0.812, prologue_cycles: 710.0, scalar_scale: 0.202, spread: 2.41}
  Gelu: {code: 7 B, instruction_scale: 1.4, prologue_cycles: 486.0, scalar_scale: 0.199, spread: 1.16}
  GridSample: {code: 517 B, instruction_scale: 0.973, prologue_cycles: 7890.0, scalar_scale: 0.92, spread: 1.8}
  GroupNorm: {code: 1780 B, instruction_scale: 5.21, prologue_cycles: 650.0, scalar_scale: 0.721, spread: 1.52}
  GroupedMatmul: {code: 1380 B, instruction_scale: 1.24, prologue_cycles: 522.0, spread: 1.3}
  GroupedMatmulSwigluQuant: {code: 2080 B, instruction_scale: 0.28, prologue_cycles: 534.0, scalar_scale: 0.314,
    spread: 1.26}
  LogSoftmaxV2: {code: 2780 B, instruction_scale: 1.59, prologue_cycles: 576.0, scalar_scale: 0.715, spread: 1.66}
  LpNormV2: {code: 804 B, instruction_scale: 2.75, prologue_cycles: 571.0, scalar_scale: 0.722, spread: 1.38}
  Maximum: {code: 7 B, instruction_scale: 2.33, prologue_cycles: 720.0, scalar_scale: 0.202, spread: 1.17}
  Mish: {code: 7 B, instruction_scale: 0.877, prologue_cycles: 552.0, scalar_scale: 0.199, spread: 1.13}
  MoeFinalizeRoutingV2: {code: 1010 B, instruction_scale: 1.07, prologue_cycles: 449.0, scalar_scale: 1.1,
    spread: 1.19}
  MoeGatingTopKSoftmax: {code: 1270 B, instruction_scale: 1.38, prologue_cycles: 482.0, scalar_scale: 1.15,
    spread: 1.12}
  MoeReRouting: {code: 2150 B, instruction_scale: 1.06, prologue_cycles: 442.0, scalar_scale: 0.865, spread: 1.2}
  Mul: {code: 7 B, instruction_scale: 1.29, prologue_cycles: 603.0, scalar_scale: 0.201, spread: 1.15}
  NLLLoss: {code: 848 B, instruction_scale: 2.9, prologue_cycles: 576.0, scalar_scale: 0.728}
  OnesLike: {code: 7 B, instruction_scale: 1.39, prologue_cycles: 735.0, scalar_scale: 0.202}
  Pow: {code: 7 B, instruction_scale: 1.4, prologue_cycles: 799.0, scalar_scale: 0.203}
  QuantBatchMatmulV3: {code: 1710 B, instruction_scale: 0.266, prologue_cycles: 531.0, scalar_scale: 0.305,
    spread: 1.16}
  ResizeBilinearV2: {code: 523 B, instruction_scale: 1.09, prologue_cycles: 6770.0, scalar_scale: 0.916,
    spread: 1.18}
  RmsNorm: {code: 529 B, instruction_scale: 2.85, prologue_cycles: 535.0, scalar_scale: 0.706, spread: 1.2}
  ScatterElements: {code: 807 B, instruction_scale: 1.03, prologue_cycles: 434.0, scalar_scale: 1.1, spread: 1.19}
  Sigmoid: {code: 7 B, instruction_scale: 1.65, prologue_cycles: 569.0, scalar_scale: 0.199, spread: 1.17}
  SoftmaxV2: {code: 497 B, instruction_scale: 1.47, prologue_cycles: 532.0, scalar_scale: 0.707, spread: 1.16}
  SwiGlu: {code: 7 B, instruction_scale: 0.501, prologue_cycles: 2890.0, scalar_scale: 0.203, spread: 1.18}
  TensorMove: {code: 1560 B, instruction_scale: 2.06, prologue_cycles: 336.0, scalar_scale: 0.948}
  TopKV2: {code: 1830 B, instruction_scale: 1.72, prologue_cycles: 492.0, scalar_scale: 1.23, spread: 1.25}
  Transpose: {code: 1210 B, instruction_scale: 2.19, prologue_cycles: 325.0, scalar_scale: 0.952, spread: 1.31}
  UnsortedSegmentSum: {code: 414 B, instruction_scale: 1.14, prologue_cycles: 406.0, scalar_scale: 1.34,
    spread: 1.24}
  WeightQuantBatchMatmulV2: {code: 1000 B, instruction_scale: 0.259, prologue_cycles: 522.0, scalar_scale: 0.302,
    spread: 1.16}
  ZerosLike: {code: 7 B, instruction_scale: 1.31, prologue_cycles: 647.0, scalar_scale: 0.202}
marks:
- fitted: bench.csv, add_fp16_8192x8192.csv, dma_all_cores.csv
  keys: [hbm.efficiency, hbm.latency, hbm.write_efficiency, launch.base, launch.first_core_share, launch.per_core,
    transfers.burst_cycles, transfers.burst_overhead, transfers.interval, classes, kernels]
