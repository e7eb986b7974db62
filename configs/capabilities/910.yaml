# How the 910A differs from an Atlas A2.
version: 2
extends: a2.yaml
architecture: DAV_1001
languages: []
vector: {dtypes: [float32, float16, int8, uint8, int16, int32, int64, bool]}
cube: {has_float32: false}
library:
  arguments: "910"
  kernels: []
  core_dtypes:
    Add: [float32, float16, int8, uint8, int32, int64, bool]
    Mul: [float32, float16, int8, uint8, int32, int64, bool]
    Square: [float32, float16, int32]
    Pow: [float32, float16, int8, uint8, int32]
  aicpu_casts: [int16 to bfloat16, bfloat16 to int16, int16 to bool, bool to int16, uint8 to bool,
                int64 to float32]
  longest_quantised_row: {float16: 4096}
  saturates_pow: true
  needs_aligned_channels: true
  fuses_attention: false
marks:
  - published: the host code of hicann/ops-math, hicann/ops-nn and hicann/ascend-transformer-boost
    keys: [architecture, languages, vector, library]
  - published: the host code of Ascend/op-plugin and Ascend/pytorch
    keys: [cube.has_float32, library.fuses_attention]
