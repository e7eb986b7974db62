# Every field of the 910b2 in npusim 0.1.0, with no `extends`.
version: 1
name: standalone
chip: 910b2
family: a2
line: Atlas A2
evidence: Fitted to benchmarks and a profile of this chip; held-out median errors are 7 to 9%.
clock: 1800 MHz
vector:
  width: 256 B
  unified_buffer: 192 KiB
  register_based: false
  issue_width: 1
  startup_cycles: 22
  ragged_cycles: 16
  bank_period: 512 B
  bank_conflict_cycles: 1
  instructions:
    add: {default: 1}
    sub: {default: 1}
    mul: {default: 1}
    div: {default: 2, float16: 4}
    max: {default: 1}
    min: {default: 1}
    bitwise: {default: 1}
    axpy: {default: 1}
    compare: {default: 1}
    select: {default: 1}
    adds: {default: 1}
    muls: {default: 1}
    maxs: {default: 1}
    abs: {default: 1}
    relu: {default: 1}
    duplicate: {default: 1}
    move: {default: 1}
    shift: {default: 1}
    cast: {default: 1, int64: 1}
    compares: {default: 1}
    reciprocal: {default: 1}
    rsqrt: {default: 1}
    sqrt: {default: 2, float16: 4}
    exp: {default: 2, float16: 4}
    ln: {default: 2, float16: 4}
    reduce: {default: 7}
    reduce_block: {default: 1, float16: 7}
    gather: {default: 12.8, float16: 25.6}
    transpose: {default: 2}
    sort: {default: 16}
  emulation: {uint64: 60, complex64: 2, int8: 4, uint8: 4, bool: 4, int64: 57.0}
  cores: 48
cube:
  edge: 16
  depth: {float16: 16, bfloat16: 16, int8: 32, float32: 4}
  hf32_depth: 8
  startup_cycles: 20
  l1: 512 KiB
  l0a: 64 KiB
  l0b: 64 KiB
  l0c: 128 KiB
  bias: 1 KiB
  scaling: 2 KiB
  unaligned_rate: 17 B/cycle
  cores: 24
scalar: {element_cycles: 34, queue_depth: 32}
dma:
  gm_to_ub: {rate: 111 B/cycle, miss_rate: 46 B/cycle, latency: 110 ns}
  ub_to_gm: {rate: 64 B/cycle, latency: 84 ns}
  ub_to_ub: {rate: 256 B/cycle, latency: 12 ns}
  gm_to_l1: {rate: 156 B/cycle, miss_rate: 46 B/cycle, latency: 96 ns}
  gm_to_l0a: {rate: 110 B/cycle, miss_rate: 32 B/cycle, latency: 96 ns}
  gm_to_l0b: {rate: 110 B/cycle, miss_rate: 32 B/cycle, latency: 96 ns}
  l1_to_gm: {rate: 64 B/cycle, latency: 84 ns}
  l1_to_l0a: {rate: 256 B/cycle, latency: 3 ns}
  l1_to_l0b: {rate: 128 B/cycle, latency: 3 ns}
  l1_to_bias: {rate: 64 B/cycle, latency: 3 ns}
  l1_to_scaling: {rate: 64 B/cycle, latency: 3 ns}
  l0c_to_gm: {rate: 114 B/cycle, latency: 45 ns}
  l0c_to_l1: {rate: 128 B/cycle, latency: 20 ns}
transfers: {line: 512 B, interval: 11.4 ns, burst_overhead: 33.8 B, burst_cycles: 4.75}
l2: {bandwidth: 5.2 TB/s, contention: 1.6, usable: 0.653, size: 192 MiB}
launch: {first_core_share: 0.1, base: 0.945 us, per_core: 37.2 ns}
aicpu: {cores: 6, launch: 40 us, element: 4 ns}
interconnect:
  chips_per_card: 1
  cards_per_server: 8
  mesh: true
  efficiency: 0.73
  launch: 53 us
  host: {bandwidth: 25 GB/s, latency: 10 us}
  server: {bandwidth: 196 GB/s, latency: 0.5 us}
  network: {bandwidth: 200 Gb/s, latency: 10 us}
hbm: {efficiency: 0.93, write_efficiency: 0.821, latency: 57.7 ns, size: 64 GiB, bandwidth: 1.6 TB/s}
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
