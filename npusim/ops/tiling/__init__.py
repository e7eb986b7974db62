"""The parts that ops build their kernels from."""
