"""For kernels whose rows do not list their operands as they take them. One class a file."""
