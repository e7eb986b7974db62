# What an Atlas A2 and its op library can do. A product takes these fields by naming the family.
version: 2
architecture: DAV_2201
languages: [triton]
vector: {dtypes: [float32, float16, bfloat16, int8, uint8, int16, int32, int64, bool]}
aicpu: {dtypes: [float64, complex64, complex128]}
cube: {scaled_dtypes: [float16, int8]}
library:
  arguments: a2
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
work:
  indexed_row_values: 5.5  # reading a row's index, starting its transfer and waiting for it
  token_values: 6.6  # a row that an expert gave back
  ragged_token_values: 19.25  # the same, if it is not aligned
  offset_table_values: 6144  # the offsets that a scatter writes out before it starts
  far_element_values: 6  # an element that is gathered from device memory
  coordinate_values: 5  # each of its coordinates
  picked_values: 1.6  # an element that is gathered from the buffer
  scatter_row_values: 13  # a row of a scatter
  stored_values: 0.42  # an element that a scatter stores
  added_values: 2.5  # an element that a scatter adds
  atomic_row_values: 2.3  # a row that is added by an atomic store
  blended_values: 0.167  # a side of a resized pixel
  tap_values: 0.5  # a tap of a sampled point
  broadcast_values: 24  # the place of a broadcast element in each input of Gcd
  channel_values: 8  # folding a channel's weight and bias with its group's statistics
  group_values: 48  # a group's wait for its weights and its two sums
  norm_row_values: 18  # a lone row's factor, from the vector unit and back
  winner_values: 16  # reading back a row's largest element, and finding its place
  scan_line_values: 16  # the offsets and masks of one line of a scan
  operations_per_value: 5  # what a loop that never waits does in the time of one value
  sorted_row_values: 8  # setting up a row's merge lists and reading back their counts
  merging_values: 5  # the merge lists of a row of experts
  padding_values: 10  # filling such a row out to whole runs
  thread_gathers: 16  # a gather's or a scatter's thread
  line_load_gathers: 38  # loading a line that no other thread wants
  line_store_gathers: 128  # storing to such a line
  atomic_byte_gathers: 1.6  # a byte of an atomic sum
  wide_atomic_gathers: 288  # an atomic sum of 64 bits, which is retried until it holds
  tap_gathers: 3  # a tap whose line is shared
  pooled_gathers: 9  # a pixel of an adaptive pool
  gcd_round_instructions: 60  # a thread's round of Gcd, with its wait for the slowest of its warp
  gcd_aicpu_operations: 1500  # a pair of Gcd on the AI CPU
collectives:
  peer: 0.2 us
  exchange_launch: 6 us
  exchange_peer: 0.9 us
  pair_bandwidth: 70 GB/s
  direct_efficiency: 0.7
  direct_part: 512 KiB
  far_direct_part: 128 KiB
  ring_launch: 110 us
  ring_step: 4.4 us
  reducing_share: 0.96
  spread: 1.6
host: {dispatch: 6.7 us, model_dispatch: 25 us, kernel: 5.8 us, graph: 15 us, spread: 2.0,
       step: 3 ms, online_step: 4.5 ms, sequence: 20 us, request: 14 ms, lag_steps: 2,
       serving_call: 56 us, triton_call: 570 us, plan_spread: 1.3}
marks:
  - assumed: rounded from the fit to an Atlas A3, whose links differ
    keys: [collectives]
  - fitted: the link rates of all-gather and reduce-scatter in a Qwen3 profile of an Atlas A2
    keys: [collectives.reducing_share]
  - fitted: where the times of HCCL on an Atlas A3 jump, in hudingyi688/aiconfigurator-npu
    keys: [collectives.direct_part, collectives.far_direct_part]
  - fitted: the launch intervals of small ops on a Kunpeng host, in BobbyWeng/cannbot-ascendc-vs-pypto
    keys: [host.dispatch]
  - fitted: the host's time for a launch, in a Qwen3 profile of Ascend/msinsight
    keys: [host.kernel]
  - assumed: the 15 us of an aclnn call in that profile, and 10 us for the model's Python
    keys: [host.model_dispatch]
  - fitted: the mean TPOT and TTFT of Qwen2.5-14B in vLLM-HUST/vllm-hust-benchmark
    keys: [host.online_step, host.request, host.lag_steps]
  - fitted: between the decode times of Llama-2-70B in Ascend/torchair and those of hicann/cann-recipes-infer
    keys: [host.step]
  - fitted: the TPOT of Qwen3-32B for one request at a time, in the docs of vllm-project/vllm-ascend
    keys: [host.serving_call]
  - fitted: the prefill of 512 tokens by two Qwen3.5 models, in huawei-csl/megagdn-pto
    keys: [host.triton_call]
  - fitted: the errors of plans for the models of hicann/cann-recipes-infer
    keys: [host.plan_spread]
  - assumed: no figure is published
    keys: [host.graph, host.spread, host.sequence]
  - published: the host code of hicann/ops-math, hicann/ops-nn and hicann/ascend-transformer-boost
    keys: [architecture, languages, vector, aicpu, cube, library]
  - fitted: read off the block counts and times of the measured kernels
    keys: [tiling]
  - fitted: read off the times of the benchmarks of hicann/cann-bench, outside cross-validation
    keys: [work]
  - assumed: no figure is published
    keys: [tiling.least_share, tiling.least_split_row, tiling.least_convolution_slice]
