# What Atlas A2 chips share, apart from the constants in a2-fitted.yaml. An Atlas A3 die has the
# same cores.
version: 2
family: a2
line: Atlas A2
evidence: No measurement of this chip; it shares its core model with the 910b2.
borrowed_spread: 1.1

vector:
  width: 256 B
  unified_buffer: 192 KiB
  register_based: false
  issue_width: 1
  startup_cycles: 22
  ragged_cycles: 16
  bank_period: 512 B
  bank_conflict_cycles: 1
  # Cycles per repeat, without a bank conflict.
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
  # Native instructions that stand in for one on a type that the unit lacks.
  emulation: {uint64: 60, complex64: 2, int8: 4, uint8: 4, bool: 4}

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

scalar: {element_cycles: 34, queue_depth: 32,
         issue_cycles: 4, transfer_cycles: 12, flag_cycles: 4, loop_cycles: 12}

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

transfers: {line: 512 B, burst_overhead: 16 B, burst_cycles: 5.3}
l2: {bandwidth: 5.2 TB/s}
hbm: {first_miss: 0.35 us}
launch: {first_core_share: 0.1, fetch_rate: 0.25 B/cycle}
classes:
  user: {spread: 1.25}
  generic: {spread: 3.0}
  triton: {prologue_cycles: 1176, scalar_setup_cycles: 440, spread: 2.0}
aicpu: {cores: 6, launch: 40 us, element: 4 ns}

interconnect:
  chips_per_card: 1
  cards_per_server: 8
  mesh: true
  efficiency: 0.68
  launch: 22 us
  host: {bandwidth: 25 GB/s, latency: 10 us}
  server: {bandwidth: 196 GB/s, latency: 0.5 us}
  network: {bandwidth: 200 Gb/s, latency: 10 us}

marks:
  - published: hicann/runtime, platform_config
    keys:
      [vector.width, vector.unified_buffer, cube.l1, cube.l0a, cube.l0b, cube.l0c, cube.bias,
       cube.scaling, aicpu.cores]
  - published: hicann/asc-devkit, instruction performance tables and architecture guides
    keys:
      [vector.register_based, vector.issue_width, vector.instructions, vector.bank_period,
       cube.edge, cube.depth, dma.ub_to_ub.rate, dma.l1_to_l0a.rate, dma.l1_to_l0b.rate,
       dma.l0c_to_l1.rate, transfers.line, l2.bandwidth]
  - published: hw-native-sys/pto-isa, cost model
    keys: [vector.ragged_cycles]
  - published: Ascend/mskpp, one-core transfer tables
    keys: [dma.gm_to_ub, dma.ub_to_gm, dma.gm_to_l1.rate, dma.l0c_to_gm]
  - assumed: read off the smallest transfers in the one-core tables of Ascend/mskpp
    keys:
      [dma.gm_to_ub.latency, dma.ub_to_gm.latency, dma.gm_to_l1.latency, dma.l0c_to_gm.latency,
       dma.l1_to_l0a.latency]
  - published: Ascend/msmodeling, device profiles
    keys: [interconnect.chips_per_card, interconnect.cards_per_server, interconnect.server,
           interconnect.network.bandwidth, interconnect.mesh]
  - fitted: the link rates of collectives in a Qwen3 profile of Ascend/msinsight
    keys: [interconnect.efficiency]
  - fitted: the decode times of Llama-2-70B on eight 910B4 in Ascend/torchair, beside host.step
    keys: [interconnect.launch]
  - fitted: the pipe times of the Add example of hicann/asc-devkit
    keys: [vector.startup_cycles, vector.bank_conflict_cycles, scalar.element_cycles]
  - fitted: the copies of 128-byte rows in the data-copy example of hicann/asc-devkit
    keys: [transfers.burst_overhead, transfers.burst_cycles]
  - fitted: the cube time of float32 convolutions in a profile of AlexNet
    keys: [cube.hf32_depth]
  - assumed: no figure is published
    keys:
      [vector.instructions.transpose, vector.instructions.sort, vector.emulation,
       cube.startup_cycles, scalar.queue_depth, dma,
       launch, classes, aicpu, interconnect, borrowed_spread]
  - fitted: the MTE2 times of small loads from HBM and from L2 in a Qwen3 profile
    keys: [hbm.first_miss]
  - fitted: the scalar times of small loops in shane-kshongmo/vTriton, and of Add in a Qwen3 profile
    keys: [scalar.issue_cycles, scalar.transfer_cycles, scalar.flag_cycles, scalar.loop_cycles]
  - fitted: the durations and scalar times of three Triton kernels of shane-kshongmo/vTriton
    keys: [classes.triton.prologue_cycles, classes.triton.scalar_setup_cycles]
