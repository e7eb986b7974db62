"""The aclnn ops, with the vendor's checks, type rules and choice of kernels."""
