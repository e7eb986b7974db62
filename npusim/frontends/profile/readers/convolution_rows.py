"""Convolutions and their gradients."""

from math import prod

from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.frontends.profile.placing import Placed, reads

# A tensor with its recorded format.
_Laid = tuple[Tensor, str]


def _image(laid: _Laid) -> tuple[int, int]:
    """The pixels over the batch, and the channels."""
    (tensor, layout), shape = laid, laid[0].shape
    if layout.startswith("NC1HWC0") and len(shape) == 5:
        channels = shape[1] * shape[4]
    else:
        channels = shape[-1] if layout == "NHWC" else shape[1]
    return tensor.elements // channels, channels


def _sizes(image: _Laid, weight: _Laid, result: _Laid) -> dict[str, int]:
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
        **{"taps": taps, "groups": groups},
    }


def _operands(placed: Placed) -> list[_Laid]:
    """The two inputs that are multiplied, and the output. A list of sizes or a bias is no part."""
    pairs = zip(placed.inputs, placed.row.inputs, strict=True)
    inputs = [(t, operand.format) for t, operand in pairs if t and operand and t.ndim > 2]
    require(len(inputs) > 1, "the image and the filter are not recorded")
    out, recorded = placed.output(0, 3), placed.row.outputs[0]
    return [*inputs[:2], (out, recorded.format if recorded else "")]


@reads("Conv2D")
def forward(placed: Placed) -> None:
    image, weight, result = _operands(placed)
    placed.launch([image[0], weight[0]], **_sizes(image, weight, result))


@reads("Conv2DBackpropInput")
def input_gradient(placed: Placed) -> None:
    weight, result, image = _operands(placed)
    placed.launch([result[0], weight[0]], **_sizes(image, weight, result))


@reads("Conv2DBackpropFilter")
def filter_gradient(placed: Placed) -> None:
    image, result, weight = _operands(placed)
    placed.launch([result[0], image[0]], **_sizes(image, weight, result))
