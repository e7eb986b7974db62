"""Activations and their gradients. `table.define` describes an entry."""

import numpy as np

from npusim.kernels.elementwise import functions as f
from npusim.kernels.elementwise.table import FLOATS, REAL_TO_FLOAT, REALS, Form, define

_SIGMOID = "muls exp adds duplicate div"
# x / (1 + exp(p(x))). Both forms take the same time on the 910B2, so both get this chain.
_GELU = "mul*2 axpy muls exp adds div"
_GELU_GRAD = "mul*7 muls*2 adds*4 exp duplicate div add"
# x (1 - 2 / ((1 + exp(x))² + 1)), worked out for each sign of x so that it cannot overflow.
_MISH = "muls*5 exp*4 adds*4 mul*6 add*2 div*2 compares select"
_EXACT, _BY_TANH = ("approximate", "none"), ("approximate", "tanh")

# fmt: off
define("Relu", "relu", Form("Relu", "relu", lambda self: np.maximum(self, 0), REALS))
define("ThresholdV2", "compares select",
       Form("Threshold", "threshold",
            lambda self, *, threshold, value: np.where(self <= threshold, value, self), REALS))
define("LeakyRelu", "muls max",
       Form("LeakyRelu", "leaky_relu",
            lambda self, *, negative_slope=0.01: np.where(self > 0, self, self * negative_slope),
            FLOATS))
define("HardSigmoid", "adds maxs*2 muls",
       Form("Hardsigmoid", "hardsigmoid", lambda self: np.clip(self + 3, 0, 6) / 6, FLOATS))
define("HardSwish", "adds maxs*2 muls mul",
       Form("Hardswish", "hardswish", lambda self: self * np.clip(self + 3, 0, 6) / 6, FLOATS))
define("Sigmoid", _SIGMOID,
       Form("Sigmoid", "sigmoid", lambda self: f.sigmoid(self), REAL_TO_FLOAT), lists=True)
define("Swish Silu FastGelu", "muls exp adds div",
       Form("Silu", "silu", lambda self: self / (1 + np.exp(-self)), FLOATS))
define("Gelu GeluV2", _GELU,
       Form("Gelu", "gelu", f.gelu, FLOATS, when=_EXACT),
       Form("Gelu", "gelu", f.gelu_by_tanh, FLOATS, when=_BY_TANH))
define("Mish", _MISH, Form("Mish", "mish", lambda self: self * np.tanh(f.softplus(self)), FLOATS))
define("SoftplusV2 Softplus", "muls*2 exp adds ln compares select",
       Form("Softplus", "softplus",
            lambda self, *, beta=1, threshold=20:
                np.where(self * beta > threshold, self, f.softplus(self * beta) / beta), FLOATS))
define("Elu", "muls*3 exp adds compares select", Form("Elu", "elu", f.elu, FLOATS))
define("ReluGrad", "compares select",
       Form("ThresholdBackward", "threshold_backward",
            lambda grad_output, self, *, threshold=0: np.where(self <= threshold, 0, grad_output),
            REALS))
define("LeakyReluGrad", "muls compares select",
       Form("LeakyReluBackward", "leaky_relu_backward",
            lambda grad_output, self, *, negative_slope=0.01, self_is_result=False:
                np.where(self > 0, grad_output, grad_output * negative_slope), FLOATS))
define("HardtanhGrad", "compares*2 select*2",
       Form("HardtanhBackward", "hardtanh_backward",
            lambda grad_output, self, *, min_val=-1, max_val=1:
                np.where((self > min_val) & (self < max_val), grad_output, 0), FLOATS))
define("SigmoidGrad", "muls adds mul*2",
       Form("SigmoidBackward", "sigmoid_backward",
            lambda grad_output, output: grad_output * (1 - output) * output, FLOATS))
define("TanhGrad", "mul*2 muls adds",
       Form("TanhBackward", "tanh_backward",
            lambda grad_output, output: grad_output * (1 - output * output), FLOATS))
define("SiluGrad SwishGrad FastGeluGrad", f"{_SIGMOID} muls adds*2 mul*3",
       Form("SiluBackward", "silu_backward", f.silu_backward, FLOATS))
define("GeluGrad GeluGradV2", _GELU_GRAD,
       Form("GeluBackward", "gelu_backward", f.gelu_backward, FLOATS, when=_EXACT),
       Form("GeluBackward", "gelu_backward", f.gelu_by_tanh_backward, FLOATS, when=_BY_TANH))
define("MishGrad", f"{_MISH} {_SIGMOID} mul*3 muls adds add",
       Form("MishBackward", "mish_backward", f.mish_backward, FLOATS))
define("SoftplusV2Grad", "muls exp adds div compares select",
       Form("SoftplusBackward", "softplus_backward",
            lambda grad_output, self, *, beta=1, threshold=20:
                grad_output * np.where(self * beta > threshold, 1, f.sigmoid(self * beta)),
            FLOATS))
define("EluGradV2", "muls*3 exp compares select mul",
       Form("EluBackward", "elu_backward", f.elu_backward, FLOATS))
define("Selu", "muls*3 exp adds compares select")
# fmt: on
