"""Limits on input, each well above real use."""

MAX_YAML_BYTES = 16 << 20
MAX_YAML_DEPTH = 64
# Counted with every alias expanded, which is what bounds an alias bomb.
MAX_YAML_NODES = 2_000_000
MAX_EXTENDS_DEPTH = 16
# Counted after gzip expansion.
MAX_CSV_BYTES = 1 << 30
MAX_TRACE_BYTES = 8 << 30
# Per kernel, counting only the instructions that the engine really steps through.
MAX_INSTRUCTIONS = 20_000_000
# A model's config.json.
MAX_CONFIG_BYTES = 16 << 20
MAX_CONFIG_DEPTH = 64
MAX_MODEL_LAYERS = 10_000
MAX_MODEL_DIMENSION = 1 << 24
