# The dtypes and ranks that each argument of an aclnn op takes. docs/ops.md explains the rules.
#
# Source: each op's page, under docs/ in hicann/ops-math (c41933244), hicann/ops-nn (e5c3fa932),
# hicann/ops-transformer (c29bc10) and hicann/ops-cv (6ae87653). A comment marks each entry that
# departs from its page.
#
# A key lists ops, without "aclnn". Its value is for all their tensors, or is given by argument,
# with `rest` for those not named. It lists dtypes and sets, then any range of ranks (0-8 if none).
sets:
  halves: float16 bfloat16
  floats: halves float32
  doubles: floats float64
  float8: float8_e4m3fn float8_e5m2
  complex: complex64 complex128
  bytes: int8 uint8
  indices: int32 int64
  ints: bytes int16 indices
  unsigned: uint16 uint32 uint64
  reals: doubles ints
  numbers: reals complex
  inexact: doubles complex
  ordered: reals bool
  common: numbers bool
  wide: common unsigned
  any: wide float8

# By a product's `library.arguments`. A later entry replaces an earlier one, argument by argument.
products:
  910 a2 a3 950:
    # Movement. The page of InplaceCopy omits float8, which its host code takes.
    Cast Permute ConstantPadNd InplaceCopy: any
    InplaceFillScalar: wide
    InplaceZero: common uint16 float8
    InplaceOne: ordered uint16
    Arange: doubles indices
    Tril: ordered unsigned 2-8
    Triu: ordered unsigned
    Cat: ordered unsigned complex64 float8
    Stack: {tensors: wide 0-7, out: wide}
    Embedding: {weight: common 2-2, indices: indices, out: common}
    IndexSelect: {rest: wide, index: indices}
    GatherV2 Scatter ScatterAdd: {rest: common, index: indices}
    Gather: {rest: ordered unsigned, index: indices}
    IndexAdd: {rest: ordered, index: indices 0-1}
    IndexCopy: {rest: common uint32 uint64, index: indices}
    Index: {rest: ordered complex64, indices: indices bool}
    IndexPutImpl: {rest: ordered, indices: indices bool}
    EmbeddingDenseBackward: {rest: floats 2-8, indices: ints bool float16 float32 float64}

    # Arithmetic. The page of Erf gives bfloat16 for the A3 alone, and its host code for all.
    # InplaceAdds and InplacePowTensorScalar follow their plain forms, which take a few more.
    Add Adds Sub Subs Mul Muls Div Divs DivMod DivMods: common
    PowTensorScalar PowTensorTensor: {rest: common, out: wide}
    InplacePowTensorTensor: {self: numbers, exponent: common}
    PowScalarTensor: {rest: numbers, out: numbers unsigned}
    Rsub Rsubs: numbers
    FloorDivide: {rest: ordered, out: numbers}
    FloorDivides InplaceFloorDivide Maximum Minimum: ordered
    # Its page limits only the dtype that the two operands promote to.
    RemainderTensorTensor: {rest: ordered, out: numbers}
    RemainderTensorScalar: {rest: doubles indices, out: numbers}
    FmodTensor FmodScalar Addcmul: doubles bytes indices
    Addcdiv: doubles int64
    Neg: inexact int8 indices
    Abs: {self: ordered complex64, out: ordered}
    Sign: inexact indices bool
    Floor: reals unsigned
    Ceil: doubles
    Round: doubles indices
    Trunc Lerp: floats
    Lerps: {rest: floats, out: doubles}
    Reciprocal Sqrt Rsqrt Log Log2 Sin Cos: {self: common, out: inexact}
    InplaceSin: floats
    Log10: {self: common, out: floats complex}
    InplaceLog10: inexact
    Exp: {self: inexact int64 bool, out: inexact}
    Exp2 Log1p: {self: ordered, out: doubles}
    Expm1: {self: floats int64 bool, out: doubles}
    Tanh: {self: floats ints bool, out: floats}
    Erf: {self: doubles int64 bool, out: doubles}
    Clamp ClampMin ClampMax ClampTensor ClampMinTensor ClampMaxTensor: {self out: reals, rest: ordered}
    Hardtanh: reals
    Gcd: {rest: ints, out: ints unsigned}

    # Comparisons and logic.
    EqTensor EqScalar NeTensor NeScalar: {rest: common uint64, out: wide}
    LtTensor LtScalar GtTensor GtScalar GeTensor GeScalar: {rest: ordered unsigned, out: wide}
    LeTensor LeScalar: {rest: ordered uint16 uint64, out: wide}
    # There is no such call: torch_npu computes `self != self`.
    IsNan: {self: common uint64, out: wide}
    IsInf: {self: ordered, out: bool}
    IsPosInf IsNegInf: {self: doubles, out: bool}
    InplaceIsInf: ordered
    InplaceIsPosInf InplaceIsNegInf: doubles
    LogicalNot: ordered
    LogicalAnd LogicalXor: common
    LogicalOr: {rest: common, out: wide}
    BitwiseNot: ints bool
    BitwiseAndTensor: {rest: ints uint16 bool, out: ints unsigned bool}
    BitwiseAndScalar: {rest: ints uint16 bool, out: ordered uint16}
    BitwiseOrTensor BitwiseOrScalar BitwiseXorTensor BitwiseXorScalar:
      {rest: ints unsigned bool, out: wide}
    SWhere: {condition: bool uint8, rest: wide}
    MaskedFillScalar MaskedFillTensor: {rest: floats int8 indices bool, mask: bool}

    # Activations.
    Relu: floats int8 indices
    InplaceRelu ThresholdBackward: floats bytes indices
    Threshold: floats ints
    Hardsigmoid: floats int32
    LeakyRelu Hardswish Sigmoid Silu Gelu Mish Softplus Elu: floats
    HardtanhBackward SiluBackward GeluBackward MishBackward EluBackward: floats
    InplaceLeakyRelu InplaceElu LeakyReluBackward TanhBackward: doubles
    InplaceSigmoid SigmoidBackward: inexact
    SoftplusBackward: {rest: doubles, self: ordered}

    # Lists, from the pages of their List or Scalar forms.
    ForeachAdd ForeachSub ForeachMul ForeachNeg: floats bytes int16 int32
    ForeachDiv ForeachAbs ForeachReciprocal ForeachSqrt ForeachLog ForeachLerp ForeachAddcdiv: floats
    ForeachExp: floats bytes int16
    ForeachMaximum ForeachMinimum ForeachAddcmul: floats int32

    # Along an axis. The host code of Cumsum casts a bool `self`, which its page omits.
    ReduceSum Prod ProdDim: common
    Mean: numbers
    Cumsum: {self: common, out: numbers}
    Cumprod: reals unsigned
    Cummin Cummax: {rest: ordered, indices: indices}
    VarCorrection Std VarMean StdMeanCorrection LinalgVectorNorm: floats
    Amax Amin Max Min: ordered
    MaxDim MinDim: floats indices bool
    ArgMax ArgMin: {self: reals, out: indices}
    # The host code of Any takes a uint8 `out`, which its page omits.
    Any All: {self: ordered, out: bool uint8}
    Topk: {rest: reals unsigned, indices: int64}
    Sort: {rest: floats ints unsigned bool, indices: int64}
    Softmax LogSoftmax: doubles
    SoftmaxBackward LogSoftmaxBackward SwiGlu SwiGluGrad NLLLossBackward: floats
    # It also stands for NLLLoss2d, which takes 4 dimensions.
    NLLLoss: {rest: floats, self: floats 0-4, target: indices uint8}
    LayerNorm LayerNormBackward RmsNorm AddRmsNorm: floats
    RmsNormGrad: {dy x: floats 2-8, rstd: float32, rest: floats}
    GroupNorm BatchNorm: {input: floats 2-8, rest: floats}
    RotaryPositionEmbedding RotaryPositionEmbeddingGrad: floats 4-4
    DynamicQuant: {x: halves 2-8, smooth_scales: halves 0-1}
    AddRmsNormDynamicQuant: {x1 x2: halves 2-8, gamma smooth_scale: halves 0-1}
    DequantSwigluQuant:
      {x: halves int32 2-8, weight_scale quant_scale: float32 0-2, activation_scale: float32 0-7}

    # On the cube. Matmul also stands for the vendor's int8 and float8 matmuls, and
    # QuantMatmul for aclnnQuantMatmulV4 and V5.
    Matmul: {self other: floats int8 float8 0-6, rest: floats int32}
    Mm BatchMatMul Mv Addmm Baddbmm Addmv: floats
    QuantMatmul:
      x1 x2: int8 float8 2-6
      scale: bfloat16 float32 int64 uint64 0-1
      pertoken_scale: float32 0-1
      bias: floats int32
      dtype out: floats
    # From the README of its kernel, as its pages are empty.
    GroupedMatmul: {x weight: floats int8 float8, rest: floats int32}
    Convolution: {input weight result: floats float8_e4m3fn 3-5, bias: floats}
    ConvolutionBackward: floats
    FlashAttentionScore FlashAttentionScoreGrad: {query key value: floats 3-4}
    FusedInferAttentionScore: {query key value: halves int8 3-4}

    # Pools. These stand for every call that torch_npu picks for a PyTorch op, so `indices` is
    # int64 everywhere, and MaxPool2dWithIndicesBackward is not held to float32 on an A2 or A3.
    AvgPool2d AvgPool2dBackward AdaptiveAvgPool2d AdaptiveAvgPool2dBackward: floats 3-4
    AvgPool3d AvgPool3dBackward AdaptiveAvgPool3d AdaptiveAvgPool3dBackward: floats 4-5
    MaxPool2dWithIndices MaxPool2dWithIndicesBackward AdaptiveMaxPool2dBackward:
      {rest: floats 3-4, indices: indices 3-4}
    AdaptiveMaxPool2d: {rest: doubles 3-4, indices: int64 3-4}
    MaxPool3dWithArgmax MaxPool3dWithArgmaxBackward AdaptiveMaxPool3d AdaptiveMaxPool3dBackward:
      {rest: floats 4-5, indices: indices 4-5}

    # Resampling. UpsampleNearest2d also stands for UpsampleNearestExact2d.
    UpsampleBilinear2d GridSampler2D: doubles 4-4
    UpsampleNearest2d: doubles uint8 4-4
    GridSampler3D: doubles 5-5
    # The ops of torch_npu's functions, also from their pages in Ascend/op-plugin (517f2e7d). Here
    # int32 may hold eight int4, and uint8 a float that NumPy lacks.
    DynamicMxQuant: floats 1-7
    DynamicMxQuantWithDualAxis: halves 2-7
    DynamicBlockMxQuant: halves 2-3
    GroupedDynamicMxQuant: halves 2-2
    AddRmsNormDynamicMxQuant RmsNormDynamicMxQuant: {rest: halves 1-7, gamma beta: floats 1-1}
    AddRmsNormDynamicQuantV2: {x1 x2: halves 2-8, rest: halves 1-1}
    AddRmsNormQuant: {x1 x2 gamma beta: halves 1-8, rest: floats int32 1-1}
    DynamicQuantV4: {x: halves 2-8, smooth_scales: halves 1-2}
    DynamicBlockQuant: floats 2-3
    Quantize: {self: floats 1-8, scales: floats, zero_points: floats bytes int32}
    ConvertWeightToINT4Pack: int32 2-3
    QuantMatmulV5:
      x1 x2: bytes int32 float8 2-6
      scale: bfloat16 float32 int64 uint64 uint8 1-6
      pertoken_scale: float32 uint8 1-6
      rest: floats int32 1-3
    WeightQuantBatchMatmulV2: {x: halves 2-2, weight: bytes int32 float8 2-2, rest: floats 1-2}
    TransposeBatchMatMul: {rest: floats 3-3, bias: floats, scale: int64 uint64 1-1}
    GroupedMatmulV5:
      x weight: floats bytes int32 float8 2-6
      bias: floats int32 1-2
      scale: bfloat16 float32 int64 uint64 uint8 1-4
      per_token_scale: float32 uint8 1-3
      rest: halves 1-3
    GroupedMatmulAdd: {self: float32 2-3, rest: halves 2-2}
    GroupedMatmulSwigluQuantV2:
      {x: int8 int32 2-2, weight: int8 int32 3-5, rest: floats int64 uint64 1-3}
    FlashAttentionScoreV4 FlashAttentionScoreGradV4:
      {query key value: floats 3-4, atten_mask: bool uint8 2-4, sink: float32 1-1}
    FusedInferAttentionScoreV4:
      query query_rope: halves 3-4
      key value key_rope: halves int8 float8 3-5
      pse_shift: halves 4-4
      atten_mask: bool bytes 2-4
      block_table: int32 2-2
    AttentionUpdate: {lse: float32 1-1, local_out: floats 2-2}
    ScatterPaKvCache ReshapeAndCache ScatterPaCache: {rest: floats ints unsigned float8 4-4}
    ScatterPaKvCache: {key value: floats ints unsigned float8 3-3, slot_mapping: indices 1-1}
    ScatterPaCache: {key: floats ints unsigned float8 3-3, slot_mapping: indices 1-1}
    ReshapeAndCache: {key value: halves int8 3-3, slot_indices: int32 1-1}
    GatherPaKvCache:
      key_cache value_cache: floats ints unsigned float8 4-4
      key value: floats ints unsigned float8 2-3
      block_tables: indices 2-2
      rest: indices 1-1
    KvRmsNormRopeCache:
      kv cos sin: halves 4-4
      gamma: halves 1-1
      index: int64 1-2
      k_cache ckv_cache: halves int8 4-4
      rest: float32 1-2
    ScatterNdUpdate: {rest: ordered float8, indices: indices 1-8}
    InterleaveRope: halves 4-4
    ApplyRotaryPosEmb: floats 3-4
    RopeWithSinCosCache: {positions: indices 1-2, cos_sin_cache: floats 2-2, rest: floats 2-3}
    MoeGatingTopKSoftmax: {x: floats 2-3, finished: bool}
    MoeGatingTopK: {x: floats 2-2, bias: floats 1-1}
    MoeInitRoutingV3: {x: floats int8 2-2, expert_idx: int32 2-2, rest: float32 1-2}
    MoeTokenPermute: {tokens: floats 2-2, indices: indices 1-2}
    MoeTokenUnpermute MoeTokenUnpermuteGrad: {rest: floats 2-2, sorted_indices: int32 1-1}
    ClippedSwiglu: {x: floats 1-8, group_index: int64 1-1}
    FastGelu FastGeluBackward: floats
    ScaledMaskedSoftmax ScaledMaskedSoftmaxBackward: {rest: floats 4-4, mask: bool 2-4}
    ApplyTopKTopP: {logits: floats 2-2, p: floats 1-1, k: int32 1-1}
    # These check each tensor of `out` against the result that it takes.
    DynamicMxQuant DynamicMxQuantWithDualAxis DynamicBlockMxQuant GroupedDynamicMxQuant: {out: any}
    AddRmsNormDynamicMxQuant RmsNormDynamicMxQuant DynamicBlockQuant MoeInitRoutingV3: {out: any}
    AddRmsNormDynamicQuantV2 AddRmsNormQuant ConvertWeightToINT4Pack KvRmsNormRopeCache: {out: any}
    QuantMatmulV5 TransposeBatchMatMul GroupedMatmulV5 GroupedMatmulSwigluQuantV2: {out: any}

  910 a2 a3:
    Cat: ordered complex64
    Index: {rest: ordered}
    IndexCopy: {rest: common}
    Topk: {rest: reals}
    Sort: {rest: floats ints bool}
    MaxDim MinDim: {self: floats int64 bool}
    ThresholdBackward: floats bytes int32
    EqTensor EqScalar NeScalar: {rest: common, out: common}
    LeTensor LeScalar: {rest: ordered uint16}
    LogicalOr: {out: common}
    BitwiseOrTensor: {out: ints unsigned bool}
    BitwiseOrScalar: {rest: ints uint16 bool, out: ordered uint16}
    BitwiseXorTensor BitwiseXorScalar: {rest: ints bool, out: ordered}

  "910":
    InplaceFillScalar: common
    Permute: ordered unsigned complex64
    LeakyRelu: doubles
    Sigmoid: inexact
    Minimum: reals
    Abs: {self: ordered}
    SoftplusBackward: {self: doubles}

  a3:
    Cummax: {rest: float16 float32 float64 ints bool}
    Gcd: {rest: int16 indices}

  "950":
    Tril: ordered unsigned complex64 2-8
    Triu: ordered unsigned complex64
    Trunc: floats bytes int32
    Div Divs: {out: inexact}
    # The page does not list the 950, whose cube multiplies float8. It is assumed to take that too.
    FusedInferAttentionScore: {query key value: halves int8 float8 3-4}

# Where a page ties one argument's dtype to another's, a call must fit one of the op's choices. The
# arguments in one key share a dtype, and one that is left out fits. A later entry replaces another.
combinations:
  910 a2 a3 950:
    LayerNorm: [{input weight bias: floats}, {weight bias: float32}]
    LayerNormBackward: [{grad_out input weight: floats}, {grad_out input: floats, weight: float32}]
    RmsNorm: [{x gamma: floats}, {gamma: float32}]
    RmsNormGrad: [{dy x gamma: floats}, {dy x: floats, gamma: float32}]
    AddRmsNorm: [{x1 x2 gamma: floats}]
    AddRmsNormDynamicQuant: [{x1 x2 gamma smooth_scale: halves}]
    DynamicQuant: [{x smooth_scales: halves}]
    GroupNorm: [{input weight bias out: floats}]
    UpsampleBilinear2d UpsampleNearest2d: [{self out: doubles uint8}]
    GridSampler2D GridSampler3D: [{input grid out: doubles}]

  910 a2 a3:
    # The pages want a pertoken_scale where a float32 scale gives float16. That is not asked for,
    # as the same scale can be packed.
    QuantMatmul:
      - {x1: int8, scale: int64 uint64, bias: int32, dtype: float16}
      - {x1: int8, scale: float32, bias: int32 float16 float32, dtype: float16}
      - {x1: int8, scale: float32 bfloat16, bias: int32 bfloat16 float32, dtype: bfloat16}
      - &float8_matmul {x1: float8, scale: int64 uint64 float32, bias: float32}
    # From its host code.
    GroupedMatmul:
      - {x bias: float16 float32}
      - {x: bfloat16 float8, bias: float32}
      - {x: int8, bias: int32}

  "950":
    QuantMatmul:
      - {x1: int8, scale: int64 uint64, bias: int32, dtype: halves}
      - {x1: int8, scale: float32, bias: int32 float16 float32, dtype: float16}
      - {x1: int8, scale: float32 bfloat16, bias: int32 bfloat16 float32, dtype: bfloat16}
      - *float8_matmul

# Ops whose page does not list the product. They run there with a note, by the entries above.
unlisted:
  "910": >-
    AdaptiveAvgPool3d AdaptiveMaxPool2dBackward AdaptiveMaxPool3d AdaptiveMaxPool3dBackward
    AddRmsNorm AddRmsNormDynamicQuant AvgPool3d AvgPool3dBackward Convolution Cumprod
    DequantSwigluQuant Exp FlashAttentionScore FlashAttentionScoreGrad FusedInferAttentionScore
    Gather GroupedMatmul IndexAdd IndexCopy IsInf IsNegInf IsPosInf Log Log10 Log2 MaxPool2dWithIndices
    MaxPool2dWithIndicesBackward MaxPool3dWithArgmax MaxPool3dWithArgmaxBackward QuantMatmul RmsNorm
    RmsNormGrad RotaryPositionEmbedding RotaryPositionEmbeddingGrad Scatter ScatterAdd Sign SwiGlu
    SwiGluGrad
    AddRmsNormDynamicQuantV2 AddRmsNormQuant ApplyRotaryPosEmb ApplyTopKTopP AttentionUpdate
    ClippedSwiglu ConvertWeightToINT4Pack DynamicBlockQuant FlashAttentionScoreGradV4
    FlashAttentionScoreV4 FusedInferAttentionScoreV4 GatherPaKvCache GroupedMatmulAdd
    GroupedMatmulSwigluQuantV2 GroupedMatmulV5 InterleaveRope KvRmsNormRopeCache MoeGatingTopK
    MoeGatingTopKSoftmax MoeInitRoutingV3 MoeTokenPermute MoeTokenUnpermute MoeTokenUnpermuteGrad
    QuantMatmulV5 ReshapeAndCache RopeWithSinCosCache ScatterPaCache ScatterPaKvCache
    TransposeBatchMatMul WeightQuantBatchMatmulV2
