# How an Ascend 950 differs from an Atlas A2.
version: 2
extends: a2.yaml
architecture: DAV_3510
languages: [pypto_pro, triton]
cube: {scaled_dtypes: [float32, float16, bfloat16, int8, uint8, float8_e4m3fn, float8_e5m2]}
library:
  arguments: "950"
  kernels: [Foreach, AscendQuantV3]
  core_dtypes:
    Mul: [float32, float16, bfloat16, int8, uint8, int16, int32, int64, bool, float64, complex64]
    Pow: [float32, float16, bfloat16, int8, uint8, int16, int32]
    Axpy: [float32, float16, bfloat16]
    AxpyV2: [int8, uint8, int32, int64, bool]
    TopKV2: [float32, float16, bfloat16, int8, uint8, int16, int32, int64]
    Sort: [float32, float16, bfloat16, int8, uint8, int16, int32, int64]
    Cumsum: [float32, float16, bfloat16, int8, uint8, int16, int32, int64]
  core_casts: [float64 to float32, float64 to bfloat16, float64 to int32, float64 to int64,
               int64 to float64, float32 to complex64, bfloat16 to complex64]
  aicpu_casts: []
  longest_quantised_row: {float16: 4096, bfloat16: null}
  promotes_as_torch: true
  adds_strided: true
  checks_ranges: true
  needs_blocked_layouts: false
marks:
  - published: the host code of hicann/ops-math, hicann/ops-nn and hicann/ascend-transformer-boost
    keys: [architecture, languages, cube, library]
