"""The ops behind torch_npu's `npu_*` functions. Each has the parameters of its function."""
