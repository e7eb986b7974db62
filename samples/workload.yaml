# A linear layer and a residual add: one op for the cube cores and one for the vector cores.
tensors:
  x: {shape: [512, 1024], dtype: float16}
  w: {shape: [1024, 1024], dtype: float16}
ops:
  - {op: aclnnMatmul, inputs: [x, w], outputs: [y]}
  - {op: aclnnAdd, inputs: [y, x], outputs: [z]}
