# The parameters of the vendor's aclnn functions, and the op that each one calls. The entry points of
# npusim.acl and the headers of `npusim sdk` are made from it. docs/c.md explains an entry.
#
# Source: each function's page, under docs/ in hicann/ops-math (c41933244), hicann/ops-nn (e5c3fa932),
# hicann/ops-transformer (c29bc10) and hicann/ops-cv (6ae87653). Names are without "aclnn".
functions:
  # Elementwise, of one tensor.
  - Abs BitwiseNot Ceil Erf Exp Exp2 Expm1 Floor Gelu Hardsigmoid IsNegInf IsPosInf Log Log10 Log1p
    Mish Neg Reciprocal Round Rsqrt Sigmoid Silu Sin Sqrt Tanh Trunc (self, mut out)
  - Hardswish Log2 Relu (self, out)
  - IsInf LogicalNot (x > self, out)
  - Cos (input > self, mut out)
  - Sign (self, result > out)
  - GeluV2 (x > self, int64 approximate, mut y > out)
  - InplaceCeil InplaceErf InplaceExp InplaceExp2 InplaceExpm1 InplaceFloor InplaceLog InplaceLog10
    InplaceLog1p InplaceLogicalNot InplaceMish InplaceNeg InplaceRelu InplaceRsqrt InplaceSigmoid
    InplaceSin InplaceTanh InplaceTrunc InplaceZero (mut selfRef)
  - InplaceLog2 InplaceReciprocal InplaceRound (selfRef)
  - InplaceHardsigmoid InplaceHardswish InplaceOne (self)
  - InplaceSqrt (mut self)
  - InplaceCos (mut inputRef > self)
  - Threshold (self, scalar threshold, scalar value, mut out)
  - InplaceThreshold (mut selfRef, scalar threshold, scalar value)
  - LeakyRelu (self, scalar negativeSlope, mut out)
  - InplaceLeakyRelu (mut selfRef, scalar negativeSlope)
  - Softplus (self, scalar beta, scalar threshold, mut out)
  - Elu (self, scalar alpha, scalar scale, scalar inputScale, mut out)
  - InplaceElu (mut selfRef, scalar alpha, scalar scale, scalar inputScale)
  - Hardtanh (self, scalar clipValueMin > min_val, scalar clipValueMax > max_val, mut out)
  - InplaceHardtanh (mut selfRef, scalar clipValueMin > min_val, scalar clipValueMax > max_val)

  # Gradients of activations.
  - SigmoidBackward TanhBackward (gradOutput, output, mut gradInput > out)
  - MishBackward SiluBackward (gradOutput, self, mut gradInput > out)
  - GeluBackward (gradOutput, self, gradInput > out)
  - GeluBackwardV2 (gradOutput, self, text approximate, mut gradInput > out)
  - ThresholdBackward (gradOutput, self, scalar threshold, mut out)
  - LeakyReluBackward (gradOutput, self, scalar negativeSlope, bool selfIsResult, mut out)
  - HardtanhBackward (gradOutput, self, scalar min > min_val, scalar max > max_val, mut out)
  - SoftplusBackward (gradOutput, self, scalar beta, scalar threshold, mut gradInput > out)
  - EluBackward (gradOutput, scalar alpha, scalar scale, scalar inputScale, bool isResult,
    selfOrResult, mut gradInput > out)

  # Elementwise, of several operands.
  - Add Rsub Sub (self, other, scalar alpha, mut out)
  - Adds Rsubs Subs (self, scalar other, scalar alpha, mut out)
  - InplaceAdd (selfRef, other, scalar alpha)
  - InplaceAdds (selfRef, scalar other, scalar alpha)
  - InplaceSub (mut selfRef, other, scalar alpha)
  - InplaceSubs (mut selfRef, scalar other, scalar alpha)
  - BitwiseAndTensor BitwiseOrTensor BitwiseXorTensor Div EqTensor FloorDivide FmodTensor Gcd
    GeTensor GtTensor LeTensor LogicalAnd LogicalXor LtTensor Maximum Minimum Mul NeTensor
    RemainderTensorTensor (self, other, mut out)
  - LogicalOr (x1 > self, x2 > other, out)
  - BitwiseAndScalar BitwiseOrScalar BitwiseXorScalar Divs EqScalar FloorDivides FmodScalar GeScalar
    GtScalar LeScalar LtScalar Muls NeScalar RemainderTensorScalar (self, scalar other, mut out)
  - RemainderScalarTensor (scalar self, other, mut out)
  - InplaceBitwiseOrTensor InplaceBitwiseXorTensor InplaceDiv InplaceFloorDivide InplaceFmodTensor
    InplaceGeTensor InplaceLeTensor InplaceLogicalAnd InplaceLogicalOr InplaceMul InplaceNeTensor
    InplaceRemainderTensorTensor (mut selfRef, other)
  - InplaceBitwiseAndTensor InplaceEqTensor InplaceGtTensor InplaceLtTensor (selfRef, other)
  - InplaceBitwiseOrScalar InplaceBitwiseXorScalar InplaceDivs InplaceFloorDivides InplaceFmodScalar
    InplaceGeScalar InplaceGtScalar InplaceLeScalar InplaceMuls InplaceNeScalar
    InplaceRemainderTensorScalar (mut selfRef, scalar other)
  - InplaceBitwiseAndScalar InplaceEqScalar InplaceLtScalar (selfRef, scalar other)
  - DivMod (self, other, int mode, mut out)
  - DivMods (self, scalar other, int mode, mut out)
  - InplaceDivMod (mut selfRef, other, int mode)
  - InplaceDivMods (mut selfRef, scalar other, int mode)
  - PowTensorTensor (self, exponent, mut out)
  - PowTensorScalar (self, scalar exponent, out)
  - PowScalarTensor (scalar self, exponent, out)
  - InplacePowTensorTensor (self, exponent)
  # The page calls it `self`.
  - InplacePowTensorScalar (selfRef, scalar exponent)
  - Clamp (self, scalar clipValueMin? > min, scalar clipValueMax? > max, mut out)
  - ClampTensor (self, clipValueMin? > min, clipValueMax? > max, mut out)
  - ClampMin (self, scalar clipValueMin > min, mut out)
  - ClampMax (self, scalar clipValueMax > max, mut out)
  - ClampMinTensor (self, clipValueMin > min, mut out)
  - ClampMaxTensor (self, max, mut out)
  - InplaceClampMax (selfRef, scalar clipValueMax > max)
  - InplaceClampMinTensor (mut selfRef, clipValueMin > min)
  - InplaceClampMaxTensor (mut selfRef, max)
  - Lerp (self, end, weight, mut out)
  - Lerps (self, end, scalar weight, mut out)
  - InplaceLerp (mut selfRef, end, weight)
  - InplaceLerps (mut selfRef, end, scalar weight)
  - Addcmul (self, tensor1, tensor2, scalar value, mut out)
  - Addcdiv (self, tensor1, tensor2, scalar value, out)
  - InplaceAddcdiv InplaceAddcmul (selfRef, tensor1, tensor2, scalar value)
  - SWhere (condition, self, other, mut out)
  - InplaceMaskedFillTensor (mut selfRef, mask, value)
  - InplaceMaskedFillScalar (mut selfRef, mask, scalar value)

  # Over lists, and optimisers.
  - ForeachAbs ForeachExp ForeachLog ForeachNeg ForeachReciprocal ForeachSqrt
    (list x > self, list out)
  - ForeachDivList ForeachMaximumList ForeachMinimumList ForeachMulList
    (list x1 > self, list x2 > other, list out)
  - ForeachAddList ForeachSubList (list x1 > self, list x2 > other, numbers alpha, list out)
  - ForeachAddListV2 ForeachSubListV2 (list x1 > self, list x2 > other, scalar alpha, mut list out)
  - ForeachAddScalar ForeachDivScalar ForeachMaximumScalar ForeachMinimumScalar ForeachMulScalar
    ForeachSubScalar (list x > self, numbers scalar > other, list out)
  - ForeachAddScalarV2 ForeachDivScalarV2 ForeachMaximumScalarV2 ForeachMinimumScalarV2
    ForeachMulScalarV2 ForeachSubScalarV2 (list x > self, scalar scalar > other, mut list out)
  - ForeachAddScalarList ForeachDivScalarList ForeachMaximumScalarList ForeachMinimumScalarList
    ForeachMulScalarList ForeachSubScalarList (list x > self, scalars scalars > other, list out)
  - ForeachLogInplace (list x > self)
  - ForeachDivListInplace ForeachMulListInplace (list x1 > self, list x2 > other)
  - ForeachAddListInplace ForeachSubListInplace (list x1 > self, list x2 > other, numbers alpha)
  - ForeachMulScalarInplace ForeachSubScalarInplace (list x > self, numbers scalar > other)
  - ForeachLerpList (list x1 > self, list x2 > end, list weight, list out)
  - ForeachLerpScalar (list x1 > self, list x2 > end, scalar weight, list out)
  - ForeachAddcdivScalar (list x1, list x2, list x3, numbers scalar, list out)
  - ForeachAddcdivScalarV2 (list x1, list x2, list x3, scalar scalar, mut list out)
  - ForeachAddcmulScalar
    (list x1 > self, list x2 > tensor1, list x3 > tensor2, numbers scalar, list out)
  - ForeachAddcmulScalarV2
    (list x1 > self, list x2 > tensor1, list x3 > tensor2, scalar scalar > value, mut list out)
  - ForeachAddcdivList ForeachAddcdivScalarList ForeachAddcmulList ForeachAddcmulScalarList
    (list x1 > self, list x2 > tensor1, list x3 > tensor2, numbers scalars, list out)
  - ApplyAdamW (mut varRef, mut mRef, mut vRef, beta1Power, beta2Power, lr > rate,
    weightDecay > decay, beta1 > first, beta2 > second, eps > epsilon, grad,
    maxGradNormOptional > _, bool amsgrad = false, bool maximize)
  - ApplyAdamWV2 (mut varRef, mut mRef, mut vRef, mut maxGradNormOptionalRef > _, grad, numbers step,
    float lr, float beta1, float beta2, float weightDecay, float eps, bool amsgrad = false,
    bool maximize)

  # Movement and fills.
  - InplaceCopy (mut selfRef, src)
  - Cast (self, dtype dtype, mut out)
  - Permute (self, ints dims, mut out)
  - Cat Stack (list tensors, int64 dim, mut out)
  - ConstantPadNd (self, ints pad, scalar value, mut out)
  - InplaceFillScalar (mut selfRef, scalar value)
  - Arange (scalar start, scalar end, scalar step, mut out)
  - Tril Triu (self, int64 diagonal, mut out)
  - InplaceTril (selfRef, int64 diagonal)
  - InplaceTriu (mut selfRef, int64 diagonal)

  # At indices.
  - Embedding (weight, indices, out)
  - Gather GatherV2 IndexSelect (self, int64 dim, index, mut out)
  - Scatter (self, int64 dim, index, src, int64 reduce, mut out)
  - ScatterValue (self, int64 dim, index, scalar value, int64 reduce, mut out)
  - InplaceScatter (mut selfRef, int64 dim, index, src, int64 reduce)
  - InplaceScatterValue (mut selfRef, int64 dim, index, scalar value, int64 reduce)
  - ScatterAdd (self, int64 dim, index, src, mut out)
  - IndexAdd (self, int64 dim, index, source > src, scalar alpha, mut out)
  - IndexCopy (mut selfRef, int64 dim, index, source > src, mut outRef)
  - InplaceIndexCopy (mut selfRef, int64 dim, index, source > src)
  - Index (self, list indices, mut out)
  - IndexPutImpl (mut selfRef, list indices, values, bool accumulate, bool unsafe > _)
  - EmbeddingDenseBackward (grad > grad_output, indices, uint64 numWeights, uint64 paddingIdx,
    bool scaleGradByFreq, out)

  # Along an axis.
  - Max Min (self, mut out)
  - Prod (self, dtype dtype, mut out)
  - ProdDim (self, int64 dim, bool keepDim > keepdim, dtype dtype, mut out)
  - ReduceSum (self, ints dims > dim, bool keepDims > keepdim, dtype dtype, mut out)
  - Mean (self, ints dim, bool keepDim > keepdim, dtype dtype, mut out)
  - Amax Amin (self, ints dim, bool keepDim > keepdim, mut out)
  - All Any (self, ints dim, bool keepdim, mut out)
  - ArgMax ArgMin (self, int64 dim, bool keepdim, mut out)
  - MaxDim MinDim (self, int64 dim, bool keepdim, mut out, mut indices > out)
  - Std VarCorrection (self, ints dim?, int64 correction, bool keepdim, mut out)
  - VarMean (self, ints dim?, int64 correction, bool keepdim, mut varOut > out, mut meanOut > out)
  - StdMeanCorrection
    (self, ints dim?, int64 correction, bool keepdim, mut stdOut > out, mut meanOut > out)
  - LinalgVectorNorm
    (self, scalar ord, ints dims > dim, bool keepDims > keepdim, dtype dtype, mut out)
  - LogSoftmax Softmax (self, int64 dim, mut out)
  - LogSoftmaxBackward SoftmaxBackward (gradOutput, output, int64 dim, mut out)
  - Cumsum (self, int64 dim, dtype dtype?, mut out)
  - Cumprod (input > self, scalar dim, dtype dtype?, mut out)
  - InplaceCumprod (mut input > self, scalar dim)
  - Cummax Cummin (self, int64 dim, mut valuesOut > values, mut indicesOut > indices)
  - Sort (self, bool stable > _, int64 dim, bool descending, mut valuesOut > values,
    mut indicesOut > indices)
  - Topk (self, int64 k, int64 dim, bool largest, bool sorted > _, mut valuesOut > values,
    mut indicesOut > indices)
  - NLLLoss (self, target, weight, int64 reduction, int64 ignoreIndex, mut out, mut totalWeightOut)
  - NLLLossBackward (gradOutput, self, target, weight, int64 reduction, int64 ignoreIndex,
    totalWeight, mut out > grad_input)

  # Norms, gates and quantisation.
  - LayerNorm (input, ints normalizedShape, weightOptional, biasOptional, double eps, mut out,
    mut meanOutOptional, mut rstdOutOptional)
  - LayerNormBackward (gradOut, input, ints normalizedShape, mean, rstd, weightOptional,
    biasOptional > _, bools outputMask, mut gradInputOut? > out, mut gradWeightOut? > out,
    mut gradBiasOut? > out)
  - RmsNorm (x, gamma, double epsilon, yOut > out, rstdOut > out)
  - RmsNormGrad (dy, x, rstd, gamma, dxOut > out, dgammaOut > out)
  - AddRmsNorm (x1, x2, gamma, double epsilon, mut yOut > out, mut rstdOut > out, mut xOut > out)
  - InplaceAddRmsNorm (mut x1Ref, mut x2Ref, gamma, double epsilon, rstdOut)
  - AddRmsNormDynamicQuant (x1, x2, gamma, smoothScale1Optional > smooth_scale,
    smoothScale2Optional = null, double epsilon, mut y1Out > out, mut y2Out > _, mut xOut > out,
    mut scale1Out > out, mut scale2Out > _)
  - GroupNorm (self > input, gamma?, beta?, int64 N, int64 C, int64 HxW > pixels, int64 group,
    double eps, mut out, mut meanOut, mut rstdOut)
  - BatchNorm (input, weight?, bias?, mut runningMean?, mut runningVar?, bool training,
    double momentum, double eps, mut output > out, mut saveMean?, mut saveInvstd?)
  - DynamicQuant (x, smoothScalesOptional, yOut > out, scaleOut > out)
  - SwiGlu (x, int64 dim, out)
  - SwiGluGrad (yGrad > grad, x, int64 dim, out)
  - DequantSwigluQuant (x, weightScaleOptional, activationScaleOptional, biasOptional = null,
    quantScaleOptional, quantOffsetOptional = null, groupIndexOptional = null, bool activateLeft,
    text quantModeOptional = dynamic, yOut > out, scaleOut > out)
  - RotaryPositionEmbedding (x, cos, sin, int64 mode, mut out)
  - RotaryPositionEmbeddingGrad
    (dy, cos, sin, xOptional = null, int64 mode, dxOut > out, dcosOut > _, dsinOut > _)
  - MoeGatingTopK (x, biasOptional > _, int64 k, int64 kGroup > _, int64 groupCount > _,
    int64 groupSelectMode > _, int64 renorm > _, int64 normType > _, bool outFlag > _,
    double routedScalingFactor > _, double eps > _, yOut > _, expertIdxOut > _, outOut > _)

  # On the cube.
  - BatchMatMul Matmul Mm (self, mat2 > other, mut out, int8 cubeMathType > _)
  - QuantMatmul (x1, x2, bias?, float deqScale, mut out)
  - QuantMatmulV3 (x1, x2, scale, offset = null, bias?, bool transposeX1, bool transposeX2, out)
  - QuantMatmulV4 (x1, x2, scale, offset = null, pertokenScaleOptional, bias?, bool transposeX1,
    bool transposeX2, out)
  # It has no page; its host code declares it.
  - GroupedMatmul (list x > xs, list weight > weights, list biasOptional > biases,
    list scaleOptional = null, list offsetOptional = null, list antiquantScaleOptional = null,
    list antiquantOffsetOptional = null, ints groupListOptional, int64 splitItem > _, list y)
  - Convolution (input, weight, bias?, ints stride, ints padding, ints dilation, bool transposed,
    ints outputPadding?, int64 groups, mut output > result, int8 cubeMathType > _)
  - ConvolutionBackward (gradOutput, input, weight, ints biasSizes > _, ints stride, ints padding,
    ints dilation, bool transposed, ints outputPadding?, int groups, bools outputMask,
    int8 cubeMathType > _, mut gradInput?, mut gradWeight?, mut gradBias?)
  - FlashAttentionScore (query, key, value, realShiftOptional > shift, dropMaskOptional = null,
    paddingMaskOptional > _, attenMaskOptional, ints prefixOptional > _, double scaleValue > scale,
    double keepProb = 1, int64 preTokens > _, int64 nextTokens > _, int64 headNum, text inputLayout,
    int64 innerPrecise > _, int64 sparseMode, softmaxMaxOut, softmaxSumOut, softmaxOutOut > _,
    attentionOutOut > out)
  - FlashAttentionScoreGrad (query, keyIn > key, value, dy > upstream, pseShiftOptional > shift,
    dropMaskOptional = null, paddingMaskOptional > _, attenMaskOptional, softmaxMaxOptional > _,
    softmaxSumOptional > _, softmaxInOptional > _, attentionInOptional > _, ints prefixOptional > _,
    double scaleValue > scale, double keepProb = 1, int64 preTokens > _, int64 nextTokens > _,
    int64 headNum, text inputLayout, int64 innerPrecise > _, int64 sparseMode, dqOut > gradients,
    dkOut > gradients, dvOut > gradients, dpseOut = null)
  - FusedInferAttentionScore (query, list key, list value, pseShift = null, attenMask?,
    ints actualSeqLengths?, ints actualSeqLengthsKv?, deqScale1 = null, quantScale1 = null,
    deqScale2 = null, quantScale2 = null, quantOffset2 = null, antiquantScale = null,
    antiquantOffset = null, blockTable = null, queryPaddingSize = null, kvPaddingSize = null,
    int64 numHeads > head_num, double scaleValue > scale, int64 preTokens > _, int64 nextTokens > _,
    text inputLayout, int64 numKeyValueHeads > _, int64 sparseMode, int64 innerPrecise > _,
    int64 blockSize > _, int64 antiquantMode > _, bool softmaxLseFlag = false, attentionOut > out,
    softmaxLse > _)

  # Pooling and resampling.
  - MaxPool2dWithIndices MaxPool3dWithArgmax (self, ints kernelSize, ints stride, ints padding,
    ints dilation, bool ceilMode, mut out, mut indices)
  - MaxPool2dWithIndicesBackward MaxPool3dWithArgmaxBackward (gradOutput, self, indices,
    ints kernelSize, ints stride > _, ints padding > _, ints dilation > _, bool ceilMode > _,
    mut gradInput)
  - AvgPool2d (self, ints kernelSize, ints strides > stride, ints paddings > padding, bool ceilMode,
    bool countIncludePad, int64 divisorOverride, int8 cubeMathType > _, mut out)
  - AvgPool2dBackward (gradOutput, self, ints kernelSize, ints stride, ints padding, bool ceilMode,
    bool countIncludePad, int64 divisorOverride, int8 cubeMathType > _, mut gradInput)
  - AvgPool3d (self, ints kernelSize, ints stride, ints padding, bool ceilMode, bool countIncludePad,
    int64 divisorOverride, mut out)
  - AvgPool3dBackward (gradOutput, self, ints kernelSize, ints stride, ints padding, bool ceilMode,
    bool countIncludePad, int64 divisorOverride, mut output > grad_input)
  - AdaptiveAvgPool2d AdaptiveAvgPool3d UpsampleNearest2d (self, ints outputSize, mut out)
  - AdaptiveAvgPool2dBackward AdaptiveAvgPool3dBackward (gradOutput, self, mut out > grad_input)
  - AdaptiveMaxPool2d AdaptiveMaxPool3d
    (self, ints outputSize, mut outputOut > out, mut indicesOut > indices)
  - AdaptiveMaxPool2dBackward AdaptiveMaxPool3dBackward (gradOutput, self, indices, mut gradInput)
  - UpsampleBilinear2d
    (self, ints outputSize, bool alignCorners, double scalesH, double scalesW, mut out)
  - GridSampler2D GridSampler3D
    (input, grid, int64 interpolationMode, int64 paddingMode, bool alignCorners, mut out)

# The functions that call an op of another name.
ops:
  ApplyAdamW: ApplyAdamW
  ApplyAdamWV2: ApplyAdamWV2
  MoeGatingTopK: MoeGatingTopK
  aclnnAddRmsNorm: InplaceAddRmsNorm
  aclnnCumprod: InplaceCumprod
  aclnnForeachAdd: ForeachAddList ForeachAddListV2 ForeachAddScalar ForeachAddScalarV2
    ForeachAddScalarList ForeachAddListInplace
  aclnnForeachAddcdiv: ForeachAddcdivList ForeachAddcdivScalarList
  aclnnForeachAddcdivScalar: ForeachAddcdivScalarV2
  aclnnForeachAddcmul: ForeachAddcmulList ForeachAddcmulScalar ForeachAddcmulScalarV2
    ForeachAddcmulScalarList
  aclnnForeachDiv: ForeachDivList ForeachDivScalar ForeachDivScalarV2 ForeachDivScalarList
    ForeachDivListInplace
  aclnnForeachLerp: ForeachLerpList ForeachLerpScalar
  aclnnForeachLog: ForeachLogInplace
  aclnnForeachMaximum: ForeachMaximumList ForeachMaximumScalar ForeachMaximumScalarV2
    ForeachMaximumScalarList
  aclnnForeachMinimum: ForeachMinimumList ForeachMinimumScalar ForeachMinimumScalarV2
    ForeachMinimumScalarList
  aclnnForeachMul: ForeachMulList ForeachMulScalar ForeachMulScalarV2 ForeachMulScalarList
    ForeachMulListInplace ForeachMulScalarInplace
  aclnnForeachSub: ForeachSubList ForeachSubListV2 ForeachSubScalar ForeachSubScalarV2
    ForeachSubScalarList ForeachSubListInplace ForeachSubScalarInplace
  aclnnGelu: GeluV2
  aclnnGeluBackward: GeluBackwardV2
  aclnnIndexCopy: InplaceIndexCopy
  aclnnMatmul: BatchMatMul Mm
  aclnnQuantMatmul: QuantMatmulV3 QuantMatmulV4
  aclnnRemainderTensorTensor: RemainderScalarTensor
  aclnnScatter: InplaceScatter InplaceScatterValue ScatterValue
  aclnnTril: InplaceTril
  aclnnTriu: InplaceTriu

# The functions of aclnnop/aclnn_NAME.h, where NAME is not their own in snake case, less "Inplace".
headers:
  add: Adds InplaceAdds
  apply_adam_w_v2: ApplyAdamWV2
  argmax: ArgMax
  argmin: ArgMin
  avgpool2d: AvgPool2d
  avgpool2d_backward: AvgPool2dBackward
  avgpool3d: AvgPool3d
  avgpool3d_backward: AvgPool3dBackward
  batch_matmul: BatchMatMul
  clamp: ClampMax ClampMaxTensor ClampMin ClampMinTensor ClampTensor InplaceClampMax
    InplaceClampMaxTensor InplaceClampMinTensor
  div: DivMod DivMods Divs InplaceDivMod InplaceDivMods InplaceDivs
  floor_divide: FloorDivides InplaceFloorDivides
  grid_sampler2d: GridSampler2D
  grid_sampler3d: GridSampler3D
  inplace_add_rms_norm: InplaceAddRmsNorm
  isneginf: IsNegInf
  isposinf: IsPosInf
  lerp_scalar: InplaceLerps Lerps
  lerp_tensor: InplaceLerp Lerp
  logsoftmax: LogSoftmax
  logsoftmax_backward: LogSoftmaxBackward
  mul: InplaceMuls Muls
  nll_loss: NLLLoss
  nll_loss_backward: NLLLossBackward
  ones: InplaceOne
  pow: InplacePowTensorScalar PowScalarTensor PowTensorScalar
  prod: ProdDim
  remainder: InplaceRemainderTensorScalar InplaceRemainderTensorTensor RemainderScalarTensor
    RemainderTensorScalar RemainderTensorTensor
  rsub: Rsubs
  s_where: SWhere
  scatter: InplaceScatterValue ScatterValue
  sub: InplaceSubs Subs
  upsample_bilinear_2d: UpsampleBilinear2d
  upsample_nearest_2d: UpsampleNearest2d
  var: VarCorrection
