"""The kernels of torch_atb that quantise with a given scale. The op gives their meaning."""

from math import prod

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Tensor, ceil_div, round_down
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise import splits
from npusim.kernels.elementwise.channel_tiler import per_channel
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.spec import kernel


@kernel("Quant")
def quant(build: Builder, x: Tensor) -> None:
    """Each core takes whole rows."""
    row = prod(x.shape[-1:])

    def rule(job: splits.Job) -> splits.Split:
        share = ceil_div(job.elements // row, job.cores) * row
        tile = round_down(job.buffer_bytes // max(4, job.bytes_per_element), row)
        return splits.Split(min(tile, share), ceil_div(job.elements, share), share)

    formula = Formula(build.meaning, "muls adds maxs*2", half=True)
    elementwise(build, formula, [x], [build.result(x.shape, dt.INT8)], rule, copies=(1, 1))


@kernel("AscendQuantV3", "QuantPerChannel", "DequantPerChannel")
def by_channel(
    build: Builder, x: Tensor, scale: Tensor | None = None, offset: Tensor | None = None
) -> None:
    require(x.elements == build.out.elements, "the output is not as large as the input")
    if build.name == "AscendQuantV3":
        build.note("The tiling of AscendQuantV3 is not modelled; that of other kernels stands in.")
    if not scale:
        elementwise(build, Formula(build.meaning, "muls adds"), [x], [build.out.view(x.shape)])
        return
    parameters = [scale, offset] if offset else [scale]
    require(all(x.elements % t.elements == 0 for t in parameters), "the scales do not fit x")
    steps = {"QuantPerChannel": "div add", "DequantPerChannel": "mul sub"}.get(
        build.name, "mul add"
    )
    words = ("muls adds" if scale.elements == 1 else steps).split()[: len(parameters)]
    words = words[::-1] if build.name == "DequantPerChannel" else [*words, "maxs*2"]
    per_channel(build, Formula(build.meaning, " ".join(words), half=True), x, parameters, build.out)
