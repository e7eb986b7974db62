# What an Atlas A2 and its op library can do. A product takes these fields by naming the family.
version: 2
architecture: DAV_2201
languages: []
vector: {dtypes: [float32, float16, bfloat16, int8, uint8, int16, int32, int64, bool]}
aicpu: {dtypes: [float64, complex64, complex128]}
cube: {scaled_dtypes: [float16, int8]}
library:
  kernels: [Foreach, Pows, Quant, DequantPerChannel]
  core_dtypes:
    Add: [float32, float16, bfloat16, int8, uint8, int32, int64, bool, complex64]
    Mul: [float32, float16, bfloat16, int8, uint8, int32, int64, bool, complex64]
    Square: [float32, float16, bfloat16, int32, int64]
    Pow: [float32, float16, bfloat16, int8, uint8, int32]
    Axpy: [float32, float16, int32]
    AxpyV2: []
    TopKV2: [float32, float16, bfloat16]
    Sort: [float32, float16, bfloat16]
    Cumsum: [float32, float16, bfloat16, int32]
  core_casts: []
  aicpu_casts: [int16 to bfloat16, bfloat16 to int16, int16 to bool, bool to int16, uint8 to bool]
  longest_quantised_row: {float16: 26624, bfloat16: 7552}
  promotes_as_torch: false
  adds_strided: false
  checks_ranges: false
  saturates_pow: false
  needs_aligned_channels: false
  needs_blocked_layouts: true
tiling:
  elementwise_share: 4 KiB
  least_share: 4 KiB
  transpose_share_elements: 65536
  int64_instructions: 20
  longest_joined_row: 1024
  longest_merged_row: 1024
  least_split_row: 256 KiB
  kept_table_share: 0.125
  kept_matrix_share: 0.5
  longest_cube_load: 128 KiB
  most_key_parts: 8
  convolution_band_pixels: 128
  trans_data_share: 48 KiB
  least_convolution_slice: 512
marks:
  - published: the host code of hicann/ops-math, hicann/ops-nn and hicann/ascend-transformer-boost
    keys: [architecture, languages, vector, aicpu, cube, library]
  - fitted: read off the block counts and times of the measured kernels
    keys: [tiling]
  - assumed: no figure is published
    keys: [tiling.least_share, tiling.least_split_row, tiling.least_convolution_slice]
