# What Ascend 950 chips share, apart from the constants in 950-fitted.yaml.
version: 2
family: "950"
line: Ascend 950
clock: 1650 MHz

vector:
  cores: 64
  width: 256 B
  unified_buffer: 248 KiB
  register_based: true
  issue_width: 2
  startup_cycles: 29
  ragged_cycles: 1
  bank_period: 256 B
  bank_conflict_cycles: 0.57
  # Cycles per register on one of the two units.
  instructions:
    add: {default: 1, int8: 2, uint8: 2, int16: 2, uint16: 2, int32: 2, uint32: 2}
    sub: {default: 1, int8: 2, uint8: 2, int16: 2, uint16: 2, int32: 2, uint32: 2}
    mul: {default: 1, int16: 2, uint16: 2, int32: 2, uint32: 2}
    div: {default: 4, float16: 8}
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
    cast: {default: 1, int32: 2}
    compares: {default: 1}
    reciprocal: {default: 4, float16: 8}
    rsqrt: {default: 8, float16: 16}
    sqrt: {default: 4, float16: 8}
    exp: {default: 4, float16: 8}
    ln: {default: 4, float16: 8}
    reduce: {default: 2}
    reduce_block: {default: 2}
    gather: {default: 8}
    transpose: {default: 8}
    sort: {default: 32}
  # Native instructions that stand in for one on a type that the unit lacks.
  emulation: {int64: 4, uint64: 4, complex64: 2, float64: 32}

cube:
  cores: 32
  edge: 16
  depth: {float16: 16, bfloat16: 16, int8: 32, float8_e4m3fn: 32, float8_e5m2: 32, float32: 1}
  hf32_depth: 8
  startup_cycles: 20
  l1: 512 KiB
  l0a: 64 KiB
  l0b: 64 KiB
  l0c: 256 KiB
  bias: 4 KiB
  scaling: 4 KiB

scalar: {element_cycles: 30, queue_depth: 32, shared_buffer: 3 KiB,
         issue_cycles: 4, transfer_cycles: 12, flag_cycles: 4, loop_cycles: 12}

dma:
  gm_to_ub: {rate: 61 B/cycle, miss_rate: 40 B/cycle, latency: 131 ns}
  ub_to_gm: {rate: 47 B/cycle, latency: 168 ns}
  ub_to_ub: {rate: 256 B/cycle, latency: 20 ns}
  ub_to_l1: {rate: 128 B/cycle, latency: 40 ns}
  l1_to_ub: {rate: 128 B/cycle, latency: 40 ns}
  gm_to_l1: {rate: 121 B/cycle, miss_rate: 80 B/cycle, latency: 84 ns}
  l1_to_l0a: {rate: 256 B/cycle, latency: 4 ns}
  l1_to_l0b: {rate: 256 B/cycle, latency: 4 ns}
  l1_to_bias: {rate: 64 B/cycle, latency: 4 ns}
  l1_to_scaling: {rate: 64 B/cycle, latency: 4 ns}
  l1_to_l0a_scale: {rate: 64 B/cycle, latency: 4 ns}
  l1_to_l0b_scale: {rate: 64 B/cycle, latency: 4 ns}
  l0c_to_gm: {rate: 93 B/cycle, latency: 82 ns}
  l0c_to_l1: {rate: 128 B/cycle, latency: 20 ns}
  l0c_to_ub: {rate: 128 B/cycle, latency: 20 ns}

transfers: {line: 32 B}
l2: {size: 128 MiB, usable: 1.0, bandwidth: 5.2 TB/s}
launch: {first_core_share: 0.1, fetch_rate: 0.25 B/cycle}
classes:
  user: {spread: 1.25}
  generic: {spread: 3.0}
  triton: {prologue_cycles: 1176, scalar_setup_cycles: 440, spread: 2.5}
aicpu: {cores: 6, launch: 40 us, element: 4 ns}

interconnect:
  chips_per_card: 1
  cards_per_server: 8
  mesh: false
  efficiency: 0.68
  launch: 3 us
  host: {bandwidth: 50 GB/s, latency: 10 us}
  server: {bandwidth: 159 GB/s, latency: 1.5 us}
  network: {bandwidth: 400 Gb/s, latency: 10 us}

marks:
  - published: hicann/runtime, platform_config
    keys:
      [clock, vector.cores, vector.width, vector.unified_buffer, cube.cores, cube.l1, cube.l0a,
       cube.l0b, cube.l0c, l2.size, aicpu.cores]
  - assumed: the 950DT's, in hicann/runtime; the 950PR's file gives 16 and 31 B/cycle
    keys: [dma.gm_to_ub.miss_rate, dma.gm_to_l1.miss_rate]
  - published: hicann/asc-devkit, instruction performance tables and architecture guides
    keys:
      [vector.register_based, vector.issue_width, vector.instructions, vector.bank_period,
       cube.edge, cube.depth, dma.ub_to_ub.rate, dma.l1_to_l0a.rate, dma.l1_to_l0b.rate,
       dma.l0c_to_l1.rate, dma.l0c_to_ub.rate, l2.bandwidth]
  - published: hicann/pypto, documentation
    keys: [cube.bias, cube.scaling]
  - published: Ascend/mskpp, one-core transfer tables
    keys: [dma.gm_to_ub, dma.ub_to_gm, dma.gm_to_l1, dma.l0c_to_gm]
  - assumed: read off the smallest transfers in the one-core tables of Ascend/mskpp
    keys:
      [dma.gm_to_ub.latency, dma.ub_to_gm.latency, dma.gm_to_l1.latency, dma.l0c_to_gm.latency,
       dma.l1_to_l0a.latency]
  - published: hw-native-sys/pto-isa, cost model
    keys: [vector.instructions.rsqrt]
  - fitted: the pipe times of the Add example, and the misaligned copies, of hicann/asc-devkit
    keys: [vector.startup_cycles, vector.bank_conflict_cycles, scalar.element_cycles, transfers.line]
  - assumed: the sum of an Atlas 350's three links, taken as a switch among eight chips
    keys: [interconnect.server]
  - assumed: borrowed from the Atlas A2 and A3, whose links differ
    keys: [interconnect.efficiency, interconnect.launch]
  - assumed: half the rate of float16, as on an A2
    keys: [cube.hf32_depth]
  - assumed: no figure is published
    keys:
      [vector.ragged_cycles, vector.instructions.gather, vector.instructions.transpose,
       vector.instructions.sort, vector.emulation, cube.startup_cycles, scalar.queue_depth, dma,
       l2.usable, vector.instructions.reciprocal, scalar.shared_buffer,
       launch, classes, aicpu, interconnect]
  - assumed: borrowed from the Atlas A2
    keys: [scalar.issue_cycles, scalar.transfer_cycles, scalar.flag_cycles, scalar.loop_cycles]
  - assumed: borrowed from the Atlas A2, as no Triton kernel was measured on a 950
    keys: [classes.triton]
