# What `npusim run` runs when it is given no workload.
version: 1
tensors:
  x: {shape: [2048, 2048], dtype: float16}
  bias: {shape: [2048], dtype: float16}
  weight: {shape: [1024, 1024], dtype: float32}
  momentum: {shape: [1024, 1024], dtype: float32}
  variance: {shape: [1024, 1024], dtype: float32}
ops:
  - {op: aclnnInplaceAdds, inputs: [x], other: 2.0, alpha: 1.2}
  - {op: aclnnAdd, inputs: [x, bias], outputs: [biased]}
  - {op: aclnnPowTensorScalar, inputs: [biased], exponent: 2, outputs: [squared]}
  # The end of an Adam step: weight - 0.001 * momentum / sqrt(variance).
  - {op: aclnnInplacePowTensorScalar, inputs: [variance], exponent: 0.5}
  - op: aclnnForeachAddcdivScalar
    inputs: [[weight], [momentum], [variance]]
    scalar: -0.001
    outputs: [[updated]]
