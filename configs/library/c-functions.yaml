# The parameters of the vendor's aclnn functions, and the op that each one calls. The entry points of
# npusim.acl and the headers of `npusim sdk` are made from it. docs/c.md explains an entry.
#
# Source: each function's page, under docs/ in hicann/ops-math (c41933244), hicann/ops-nn (e5c3fa932),
# hicann/ops-transformer (c29bc10) and hicann/ops-cv (6ae87653). Names are without "aclnn".
functions:
  # Elementwise, of one tensor.
  - Abs BitwiseNot Ceil Erf Exp Exp2 Expm1 FastGelu Floor Gelu Hardsigmoid IsNegInf IsPosInf Log
    Log10 Log1p Mish Neg Reciprocal Round Rsqrt Sigmoid Silu Sin Sqrt Tanh Trunc (self, mut out)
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
  - FastGeluBackward (gradOutput > grad, self, mut gradInput > out)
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
  - ForeachLogInplace ForeachZeroInplace (list x > self)
  - ForeachCopy (list x > src, list out > self)
  - ForeachNorm (list x > self, scalar scalar > ord, list out)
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
  - NpuFormatCast (srcTensor > src, mut dstTensor > dst)
  - DropoutGenMask (ints shape > size, double prob > p, int64 seed, int64 offset, mut out)
  - DropoutDoMask (self > input, mask, double prob, mut out)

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
  - ScatterNdUpdate (mut varRef > self, indices, updates)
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
  - ScaledMaskedSoftmax (x, mask, double scale, bool fixTriuMask = false, mut y > out)
  - ScaledMaskedSoftmaxBackward
    (gradOutput > y_grad, y, mask, double scale, bool fixTriuMask = false, mut out)
  - ApplyTopKTopP (logits, p?, k?, mut out)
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
    smoothScale2Optional, double epsilon, mut y1Out > out, mut y2Out? > out, mut xOut > out,
    mut scale1Out > out, mut scale2Out? > out)
  - GroupNorm (self > input, gamma?, beta?, int64 N, int64 C, int64 HxW > pixels, int64 group,
    double eps, mut out, mut meanOut, mut rstdOut)
  - BatchNorm (input, weight?, bias?, mut runningMean?, mut runningVar?, bool training,
    double momentum, double eps, mut output > out, mut saveMean?, mut saveInvstd?)
  - DynamicQuant (x, smoothScalesOptional, yOut > out, scaleOut > out)
  - ClippedSwiglu (x, groupIndexOptional, int64 dim, double alpha, double limit, double bias,
    bool interleaved, out)
  - SwiGlu (x, int64 dim, out)
  - SwiGluGrad (yGrad > grad, x, int64 dim, out)
  - DequantSwigluQuant (x, weightScaleOptional, activationScaleOptional, biasOptional = null,
    quantScaleOptional, quantOffsetOptional = null, groupIndexOptional = null, bool activateLeft,
    text quantModeOptional = dynamic, yOut > out, scaleOut > out)
  - RotaryPositionEmbedding (x, cos, sin, int64 mode, mut out)
  - RotaryPositionEmbeddingGrad
    (dy, cos, sin, xOptional = null, int64 mode, dxOut > out, dcosOut > _, dsinOut > _)
  - ApplyRotaryPosEmb (mut queryRef, mut keyRef, cos, sin, int64 layout)
  - Quantize (x > self, scales, zeroPoints?, dtype dtype, int32 axis, mut out)
  - ConvertWeightToINT4Pack (weight, mut codes weightInt4Pack > out)
  - DynamicQuantV4 (x, smoothScalesOptional, groupIndexOptional, int64 dstType,
    bool isSymmetrical = true, string quantMode?, float dstTypeMax = 0, codes yOut > out,
    scaleOut > out, offsetOut > _)
  - DynamicBlockQuant (x, double minScale, text roundModeOptional, int64 dstType, int64 rowBlockSize,
    int64 colBlockSize, codes yOut > out, scaleOut > out)
  - AddRmsNormQuant (x1, x2, gamma, scales1, scales2Optional, zeroPoints1Optional,
    zeroPoints2Optional, int64 axis, double epsilon, bool divMode, mut codes y1Out > out,
    mut codes y2Out? > out, mut xOut > out)
  - AddRmsNormDynamicQuantV2 (x1, x2, gamma, smoothScale1Optional, smoothScale2Optional,
    betaOptional, double epsilon, bools outputMaskOptional, mut codes y1Out? > out,
    mut codes y2Out? > out, mut xOut > out, mut scale1Out? > out, mut scale2Out? > out)

  # MX quantisation.
  - DynamicMxQuant (x > input, int64 axis, text roundModeOptional, int64 dstType,
    int64 blocksize > block_size, int64 scaleAlg, codes yOut > out, codes mxscaleOut > out)
  - DynamicMxQuantWithDualAxis (x > input, text roundModeOptional, int64 dstType, int64 scaleAlg,
    codes y1Out > out, codes mxscale1Out > out, codes y2Out > out, codes mxscale2Out > out)
  - DynamicBlockMxQuant (x > input, text roundModeOptional, int64 dstType, int64 scaleAlg,
    double dstTypeMax, codes yOut > out, codes scale1Out > out, codes scale2Out > out)
  - GroupedDynamicMxQuant (x, groupIndex, string roundMode?, int64 dstType, int64 blocksize,
    codes y > out, codes mxscale > out)
  - RmsNormDynamicMxQuant (x, gamma, beta?, double epsilon, int64 scaleAlg, text roundMode?,
    int64 dstType, bool outputRstd, mut codes yOut > out, mut codes mxscaleOut > out,
    mut rstdOut? > out)
  - AddRmsNormDynamicMxQuant (x1, x2, gamma, beta?, double epsilon, int64 scaleAlg, text roundMode?,
    int64 dstType, bool outputRstd, mut codes yOut > out, mut xOut > out, mut codes mxscaleOut > out,
    mut rstdOut? > out)

  # Routing to experts.
  - MoeGatingTopK (x, biasOptional, int64 k, int64 kGroup, int64 groupCount, int64 groupSelectMode,
    int64 renorm, int64 normType, bool outFlag, double routedScalingFactor, double eps, yOut > out,
    expertIdxOut > out, outOut? > out)
  - MoeInitRoutingV3 (x, expertIdx, scaleOptional, offsetOptional, int64 activeNum,
    int64 expertCapacity, int64 expertNum, int64 dropPadMode, int64 expertTokensNumType,
    bool expertTokensNumFlag, int64 quantMode, ints activeExpertRangeOptional, int64 rowIdxType,
    expandedXOut > out, expandedRowIdxOut > out, expertTokensCountOrCumsumOut? > out,
    expandedScaleOut? > out)
  - MoeDistributeDispatchV2 (x, expertIds, scalesOptional = null, xActiveMaskOptional = null,
    expertScalesOptional > _, string groupEp > _, int64 epWorldSize > ranks, int64 epRankId > _,
    int64 moeExpertNum > _, string groupTp > _, int64 tpWorldSize, int64 tpRankId > _,
    int64 expertShardType > _, int64 sharedExpertNum > _, int64 sharedExpertRankNum = 0,
    int64 quantMode = 0, int64 globalBs > _, int64 expertTokenNumsType > _, string commAlg > _,
    mut expandXOut > _, mut dynamicScalesOut > _, mut assistInfoForCombineOut > _,
    mut expertTokenNumsOut > _, mut epRecvCountsOut > _, mut tpRecvCountsOut > _,
    mut expandScalesOut > _)
  - MoeDistributeCombineV2 (expandX > _, expertIds, assistInfoForCombine > _, epSendCounts > _,
    expertScales > _, tpSendCountsOptional > _, xActiveMaskOptional = null,
    activationScaleOptional > _, weightScaleOptional > _, groupListOptional > _,
    expandScalesOptional > _, sharedExpertXOptional = null, string groupEp > _,
    int64 epWorldSize > ranks, int64 epRankId > _, int64 moeExpertNum > _, string groupTp > _,
    int64 tpWorldSize, int64 tpRankId > _, int64 expertShardType > _, int64 sharedExpertNum > _,
    int64 sharedExpertRankNum = 0, int64 globalBs > _, int64 outDtype > _, int64 commQuantMode = 0,
    int64 groupListType > _, string commAlg > _, mut xOut > x)

  # These have no page. The host code of hicann/ops-transformer declares them.
  - InterleaveRope (x, cos, sin, mut out)
  - RopeWithSinCosCache (positions, queryIn > query, keyIn > key, cosSinCache, ints mropeSection?,
    int64 headSize, bool isNeoxStyle, mut queryOut > out, mut keyOut > out)
  - MoeTokenPermute (tokens, indices, int64 numOutTokens, bool paddedMode = false,
    permuteTokensOut > out, sortedIndicesOut > out)
  - MoeTokenUnpermute (permutedTokens, sortedIndices, probsOptional, bool paddedMode = false,
    ints restoreShapeOptional > _, mut out)
  - MoeTokenUnpermuteGrad (permuteTokens? > permuted_tokens, unpermutedTokensGrad > grad,
    sortedIndices, probsOptional, bool paddedMode = false, ints restoreShapeOptional > _,
    mut permutedTokensGradOut > out, mut probsGradOut? > out)
  - GroupedMatmulV5 (list x, list weight, list biasOptional, list scaleOptional,
    list offsetOptional = null, list antiquantScaleOptional, list antiquantOffsetOptional,
    list perTokenScaleOptional, groupListOptional, list activationInputOptional = null,
    list activationQuantScaleOptional = null, list activationQuantOffsetOptional = null,
    int64 splitItem, int64 groupType, int64 groupListType, int64 actType,
    mut ints tuningConfigOptional, mut list out, mut list activationFeatureOutOptional > _,
    mut list dynQuantScaleOutOptional > _)

  # These have neither. They follow the calls in its examples.
  - MoeGatingTopKSoftmax
    (x, finishedOptional, int64 k, yOut > out, expertIdxOut > out, rowIdxOut > out)
  - GroupedMatmulAdd (x, weight, groupList, mut yRef > self, bool transposeX, bool transposeWeight,
    int64 groupType)

  # The pages of these are in later versions of hicann/ops-transformer.
  - AttentionUpdate (list lse, list localOut, int64 updateType, mut out, mut lseOut? > out)
  - KvRmsNormRopeCache (kv, gamma, cos, sin, index, mut kCacheRef, mut ckvCacheRef,
    kRopeScaleOptional, cKvScaleOptional, kRopeOffsetOptional, cKvOffsetOptional, double epsilon,
    text cacheModeOptional, bool isOutputKv, kRopeOut? > out, cKvOut? > out)
  - ScatterPaCache (key, mut keyCacheRef, slotMapping, compressLensOptional = null,
    compressSeqOffsetOptional = null, seqLensOptional = null, text cacheMode > _)
  - ScatterPaKvCache (key, mut keyCacheRef, slotMapping, value, mut valueCacheRef,
    compressLensOptional = null, compressSeqOffsetOptional = null, seqLensOptional = null,
    text cacheModeOptional, text scatterModeOptional, ints stridesOptional > _,
    ints offsetsOptional > _)
  - GatherPaKvCache (keyCache, valueCache, blockTables, seqLens, mut keyRef, mut valueRef,
    seqOffsetOptional, text cacheMode = Norm, bool isSeqLensCumsum)
  - GroupedMatmulSwigluQuantV2 (x, list weight, list weightScale, list weightAssistMatrix?,
    bias = null, xScale, smoothScale?, groupList, int64 dequantMode, int64 dequantDtype > _,
    int64 quantMode = 0, int64 groupListType, ints tuningConfigOptional > _, mut output > out,
    mut outputScale > out)
  - FlashAttentionScoreV4 (query, key, value, realShiftOptional > pse,
    dropMaskOptional > dropout_mask, paddingMaskOptional > _, attenMaskOptional,
    queryRopeOptional = null, keyRopeOptional = null, dScaleQOptional = null, dScaleKOptional = null,
    dScaleVOptional = null, sinkOptional, ints prefixOptional,
    ints actualSeqQLenOptional > actual_seq_qlen, ints actualSeqKvLenOptional > actual_seq_kvlen,
    ints qStartIdxOptional > starts, ints kvStartIdxOptional > starts, double scaleValue > scale,
    double keepProb, int64 preTokens > pre_tockens, int64 nextTokens > next_tockens, int64 headNum,
    text inputLayout, int64 innerPrecise, int64 sparseMode, int64 outDtype > _, int64 pseType,
    text softmaxOutLayout? > softmax_layout, int64 seed, int64 offset, softmaxMaxOut > out,
    softmaxSumOut > out, softmaxOutOut? > out, attentionOutOut > out)
  - FlashAttentionScoreGradV4 (query, keyIn > key, value, dy, pseShiftOptional > pse,
    dropMaskOptional = null, paddingMaskOptional > _, attenMaskOptional, softmaxMaxOptional,
    softmaxSumOptional, softmaxInOptional > _, attentionInOptional, sinkInOptional > sink,
    queryRopeOptional = null, keyRopeOptional = null, dScaleQOptional = null, dScaleKOptional = null,
    dScaleVOptional = null, dScaleDyOptional = null, dScaleOOptional = null, ints prefixOptional,
    ints actualSeqQLenOptional > actual_seq_qlen, ints actualSeqKvLenOptional > actual_seq_kvlen,
    ints qStartIdxOptional > starts, ints kvStartIdxOptional > starts, double scaleValue,
    double keepProb, int64 preTokens > pre_tockens, int64 nextTokens > next_tockens, int64 headNum,
    text inputLayout, text softmaxInLayout? > softmax_layout, int64 innerPrecise, int64 sparseMode,
    int64 pseType, int64 seed, int64 offset, int64 outDtype > _, dqOut > out, dkOut > out,
    dvOut > out, dqRopeOut > _, dkRopeOut > _, dpseOut? > out, dsinkOut? > out)

  # On the cube.
  - BatchMatMul Matmul Mm (self, mat2 > other, mut out, int8 cubeMathType > _)
  - Mv (self, vec > mat2, mut out, int8 cubeMathType > _)
  - Addmm (self, mat1, mat2, scalar beta, scalar alpha, mut out, int8 cubeMathType > _)
  - InplaceAddmm (selfRef, mat1, mat2, scalar beta, scalar alpha, int8 cubeMathType > _)
  - Addmv (self, mat > mat1, vec > mat2, scalar alpha, scalar beta, mut out, int8 cubeMathType > _)
  - Baddbmm
    (self, batch1 > mat1, batch2 > mat2, scalar beta, scalar alpha, mut out, int8 cubeMathType > _)
  - InplaceBaddbmm
    (selfRef, batch1 > mat1, batch2 > mat2, scalar beta, scalar alpha, int8 cubeMathType > _)
  - TransposeBatchMatMul (x1 > input, x2 > weight, bias = null, scale?, ints permX1, ints permX2,
    ints permY, int8 cubeMathType > _, int32 batchSplitFactor, mut out)
  - QuantMatmul (x1, x2, bias?, float deqScale, mut out)
  - QuantMatmulV3 (x1, x2, scale, offset = null, bias?, bool transposeX1, bool transposeX2, out)
  - QuantMatmulV4 (x1, x2, scale, offset = null, pertokenScaleOptional, bias?, bool transposeX1,
    bool transposeX2, out)
  - QuantMatmulV5 (codes x1, codes x2, codes x1Scale? > pertoken_scale, codes x2Scale > scale,
    yScale = null, x1Offset = null, x2Offset?, yOffset?, bias?, bool transposeX1, bool transposeX2,
    int64 groupSize, mut out)
  - WeightQuantBatchMatmulV2 (x, codes weight, antiquantScale, antiquantOffsetOptional,
    quantScaleOptional = null, quantOffsetOptional = null, biasOptional, int antiquantGroupSize,
    y > out)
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
  - FusedInferAttentionScoreV4 (query, list key, list value, pseShiftOptional, attenMaskOptional,
    ints actualSeqLengthsOptional, ints actualSeqLengthsKvOptional, deqScale1Optional = null,
    quantScale1Optional = null, deqScale2Optional = null, quantScale2Optional = null,
    quantOffset2Optional = null, antiquantScaleOptional = null, antiquantOffsetOptional = null,
    blockTableOptional, queryPaddingSizeOptional = null, kvPaddingSizeOptional = null,
    keyAntiquantScaleOptional, keyAntiquantOffsetOptional, valueAntiquantScaleOptional,
    valueAntiquantOffsetOptional, keySharedPrefixOptional = null, valueSharedPrefixOptional = null,
    ints actualSharedPrefixLenOptional = null, queryRopeOptional, keyRopeOptional,
    keyRopeAntiquantScaleOptional = null, dequantScaleQueryOptional = null, int64 numHeads,
    double scaleValue > scale, int64 preTokens, int64 nextTokens, text inputLayout,
    int64 numKeyValueHeads, int64 sparseMode, int64 innerPrecise, int64 blockSize,
    int64 antiquantMode > _, bool softmaxLseFlag, int64 keyAntiquantMode = 0,
    int64 valueAntiquantMode = 0, int64 queryQuantMode > _, attentionOut > out, softmaxLse? > out)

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
  aclnnAddRmsNorm: InplaceAddRmsNorm
  aclnnAddmm: InplaceAddmm
  aclnnBaddbmm: InplaceBaddbmm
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
  apply_top_k_top_p: ApplyTopKTopP
  argmax: ArgMax
  argmin: ArgMin
  avgpool2d: AvgPool2d
  avgpool2d_backward: AvgPool2dBackward
  avgpool3d: AvgPool3d
  avgpool3d_backward: AvgPool3dBackward
  batch_matmul: BatchMatMul
  clamp: ClampMax ClampMaxTensor ClampMin ClampMinTensor ClampTensor InplaceClampMax
    InplaceClampMaxTensor InplaceClampMinTensor
  convert_weight_to_int4_pack: ConvertWeightToINT4Pack
  div: DivMod DivMods Divs InplaceDivMod InplaceDivMods InplaceDivs
  floor_divide: FloorDivides InplaceFloorDivides
  flash_attention_score: FlashAttentionScoreV4
  flash_attention_score_grad: FlashAttentionScoreGradV4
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
  moe_gating_top_k_softmax: MoeGatingTopKSoftmax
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
