"""Limits on input, each well above real use. docs/files.md lists them."""

# Sizes are counted after expansion, where a file is compressed.
MAX_YAML_BYTES = 16 << 20
MAX_CONFIG_BYTES = 16 << 20
MAX_CSV_BYTES = 1 << 30
MAX_CSV_LINES = 10_000_000
MAX_CSV_LINE_BYTES = 4 << 20
MAX_TRACE_BYTES = 8 << 30
MAX_TRACE_JSON_BYTES = 1 << 30
# Of YAML and of config.json. Depth and nodes are counted with every alias expanded.
MAX_NESTING_DEPTH = 64
MAX_YAML_NODES = 2_000_000
MAX_EXTENDS_DEPTH = 16
# A full run gives each core its buffers in the host's memory.
MAX_BUFFER_BYTES = 64 << 20
# NumPy's own limit, which is far past what any op takes.
MAX_DIMENSIONS = 64
# Of an array or a list that a C program describes.
MAX_C_ARRAY_ITEMS = 1 << 20
MAX_PROFILE_ELEMENTS = 1 << 40
MAX_CONTEXT_TOKENS = 1 << 24
MAX_RANKS = 1 << 16
# Of one script. Ranks that are processes have the first limit, and those that are not the second.
MAX_DEVICES = 64
MAX_ALIKE_RANKS = 1024
# Per kernel, counting only the instructions that the engine really steps through.
MAX_INSTRUCTIONS = 20_000_000
MAX_TRITON_INSTANCES = 1 << 24
MAX_MODEL_LAYERS = 10_000
MAX_MODEL_DIMENSION = 1 << 24
