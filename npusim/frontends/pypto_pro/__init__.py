"""The `pypto_pro` tile language: a kernel runs once for each core, and emits its program."""
