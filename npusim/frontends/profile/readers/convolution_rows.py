"""Convolutions and their gradients."""

from math import prod

from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.frontends.profile.placing import Placed, reads
from npusim.ops.cube.convolution_ops import convolution, convolution_backward

# A tensor with its recorded format.
_Laid = tuple[Tensor, str]


def _image(laid: _Laid) -> tuple[int, int]:
    """The pixels over the batch, and the channels."""
    (tensor, layout), shape = laid, laid[0].shape
    if layout.startswith("NC1HWC0") and len(shape) == 5:
        channels = shape[1] * shape[4]
    elif layout.startswith("NDC1HWC0") and len(shape) == 6:
        channels = shape[2] * shape[5]
    else:
        channels = shape[-1] if layout in ("NHWC", "NDHWC") else shape[1]
    return tensor.elements // channels, channels


def _sizes(placed: Placed, image: _Laid, weight: _Laid, result: _Laid) -> dict[str, int]:
    (in_pixels, inner), (out_pixels, outer) = _image(image), _image(result)
    shape = weight[0].shape
    if weight[1].startswith("FRACTAL_Z") and len(shape) == 4:
        # Blocks of one tap each; a grouped filter has fewer blocks of outputs than the result.
        groups = max(1, outer // (shape[1] * shape[2]))
        taps = max(1, shape[0] * shape[3] // inner)
    elif len(shape) == 3:
        groups, taps = inner, prod(shape[1:])
    else:
        groups, taps = max(1, inner // shape[1]), prod(shape[2:])
    return {
        **{"images": image[0].shape[0], "in_pixels": in_pixels, "out_pixels": out_pixels},
        **{"in_channels": inner // groups, "out_channels": outer // groups},
        **{"taps": taps, "groups": groups, "axes": 3 if "3D" in placed.kernel else 2},
    }


def _operands(placed: Placed) -> list[_Laid]:
    """The two inputs that are multiplied, and the output. A list of sizes or a bias is no part."""
    pairs = zip(placed.inputs, placed.row.inputs, strict=True)
    inputs = [(t, operand.format) for t, operand in pairs if t and operand and t.ndim > 2]
    require(len(inputs) > 1, "the image and the filter are not recorded")
    out, recorded = placed.output(0, 3), placed.row.outputs[0]
    return [*inputs[:2], (out, recorded.format if recorded else "")]


def _whole_call(placed: Placed, image: _Laid, weight: _Laid, result: _Laid) -> list[Tensor]:
    """The three as the op takes them, if the row is a benchmark's call on plain tensors."""
    is_plain = all(layout in ("", "ND", "NCHW", "NCDHW") for _, layout in (image, weight, result))
    if placed.row.cache is None or not is_plain:
        return []
    filters = weight[0]
    if filters.ndim < image[0].ndim:
        filters = filters.view((filters.shape[0], 1, *filters.shape[1:]))
    return [image[0], filters, result[0]]


@reads("Conv2D", "Conv3D")
def forward(placed: Placed) -> None:
    image, weight, result = _operands(placed)
    if call := _whole_call(placed, image, weight, result):
        convolution(placed.plan, call[0], call[1], call[2], bias=placed.optional(2))
    else:
        placed.launch([image[0], weight[0]], **_sizes(placed, image, weight, result))


@reads("Conv2DBackpropInput", "Conv3DBackpropInput")
def input_gradient(placed: Placed) -> None:
    weight, result, image = _operands(placed)
    if "Transpose" in placed.row.type:
        weight, result = result, weight
    if call := _whole_call(placed, image, weight, result):
        convolution_backward(placed.plan, call[2], call[0], call[1], grad_input=call[0])
    else:
        placed.launch([result[0], weight[0]], **_sizes(placed, image, weight, result))


@reads("Conv2DBackpropFilter", "Conv3DBackpropFilter")
def filter_gradient(placed: Placed) -> None:
    image, result, weight = _operands(placed)
    if call := _whole_call(placed, image, weight, result):
        convolution_backward(placed.plan, call[2], call[0], call[1], grad_weight=call[1])
    else:
        placed.launch([result[0], image[0]], **_sizes(placed, image, weight, result))
