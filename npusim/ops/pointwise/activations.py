"""Activations and their gradients. `table.define` describes an entry."""

import numpy as np

from npusim.ops.pointwise import functions as f
from npusim.ops.pointwise.rules import FLOATS, REAL_TO_FLOAT, REALS
from npusim.ops.pointwise.table import define

_SIGMOID = "muls exp adds duplicate div"
# x / (1 + exp(p(x))). Both forms take the same time on the 910B2, so both get this chain.
_GELU = "mul*2 axpy muls exp adds div"
_GELU_GRAD = "mul*7 muls*2 adds*4 exp duplicate div add"
# x (1 - 2 / ((1 + exp(x))² + 1)), worked out for each sign of x so that it cannot overflow.
_MISH = "muls*5 exp*4 adds*4 mul*6 add*2 div*2 compares select"
_EXACT, _BY_TANH = ("approximate", "none"), ("approximate", "tanh")

# fmt: off
define("Relu", "Relu", "relu", lambda self: np.maximum(self, 0), "relu", REALS)
define("Threshold", "ThresholdV2", "threshold",
       lambda self, *, threshold, value: np.where(self <= threshold, value, self),
       "compares select", REALS)
define("LeakyRelu", "LeakyRelu", "leaky_relu",
       lambda self, *, negative_slope=0.01: np.where(self > 0, self, self * negative_slope),
       "muls max", FLOATS)
define("Hardtanh", "ClipByValueV2", "hardtanh",
       lambda self, *, min_val=-1, max_val=1: np.clip(self, min_val, max_val), "maxs maxs", FLOATS)
define("Hardsigmoid", "HardSigmoid", "hardsigmoid", lambda self: np.clip(self + 3, 0, 6) / 6,
       "adds maxs*2 muls", FLOATS)
define("Hardswish", "HardSwish", "hardswish", lambda self: self * np.clip(self + 3, 0, 6) / 6,
       "adds maxs*2 muls mul", FLOATS)
define("Sigmoid", "Sigmoid", "sigmoid", lambda self: f.sigmoid(self), _SIGMOID, REAL_TO_FLOAT)
define("Silu", "Swish", "silu", lambda self: self / (1 + np.exp(-self)),
       "muls exp adds div", FLOATS)
define("Gelu", "Gelu", "gelu", f.gelu, _GELU, FLOATS, when=_EXACT)
define("Gelu", "Gelu", "gelu", f.gelu_by_tanh, _GELU, FLOATS, when=_BY_TANH)
define("Mish", "Mish", "mish", lambda self: self * np.tanh(f.softplus(self)), _MISH, FLOATS)
define("Softplus", "SoftplusV2", "softplus",
       lambda self, *, beta=1, threshold=20:
           np.where(self * beta > threshold, self, f.softplus(self * beta) / beta),
       "muls*2 exp adds ln compares select", FLOATS)
define("Elu", "Elu", "elu", f.elu, "muls*3 exp adds compares select", FLOATS)

define("ThresholdBackward", "ReluGrad", "threshold_backward",
       lambda grad_output, self, *, threshold=0: np.where(self <= threshold, 0, grad_output),
       "compares select", REALS)
define("LeakyReluBackward", "LeakyReluGrad", "leaky_relu_backward",
       lambda grad_output, self, *, negative_slope=0.01, self_is_result=False:
           np.where(self > 0, grad_output, grad_output * negative_slope),
       "muls compares select", FLOATS)
define("HardtanhBackward", "HardtanhGrad", "hardtanh_backward",
       lambda grad_output, self, *, min_val=-1, max_val=1:
           np.where((self > min_val) & (self < max_val), grad_output, 0),
       "compares*2 select*2", FLOATS)
define("SigmoidBackward", "SigmoidGrad", "sigmoid_backward",
       lambda grad_output, output: grad_output * (1 - output) * output, "muls adds mul*2", FLOATS)
define("TanhBackward", "TanhGrad", "tanh_backward",
       lambda grad_output, output: grad_output * (1 - output * output), "mul*2 muls adds", FLOATS)
define("SiluBackward", "SiluGrad", "silu_backward", f.silu_backward,
       f"{_SIGMOID} muls adds*2 mul*3", FLOATS)
define("GeluBackward", "GeluGrad", "gelu_backward", f.gelu_backward,
       _GELU_GRAD, FLOATS, when=_EXACT)
define("GeluBackward", "GeluGrad", "gelu_backward", f.gelu_by_tanh_backward,
       _GELU_GRAD, FLOATS, when=_BY_TANH)
define("MishBackward", "MishGrad", "mish_backward", f.mish_backward,
       f"{_MISH} {_SIGMOID} mul*3 muls adds add", FLOATS)
define("SoftplusBackward", "SoftplusV2Grad", "softplus_backward",
       lambda grad_output, self, *, beta=1, threshold=20:
           np.where(self * beta > threshold, grad_output, grad_output * f.sigmoid(self * beta)),
       "muls exp adds div compares select", FLOATS)
define("EluBackward", "EluGradV2", "elu_backward", f.elu_backward,
       "muls*3 exp compares select mul", FLOATS)
# fmt: on
