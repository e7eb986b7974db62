"""Kernels that copy between two views of one dtype, and across the link to the host."""

from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import Formula, unchanged
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.spec import kernel


@kernel(
    "TensorMove Identity",
    "Slice SliceD",
    "StridedSlice StridedSliceD StridedSliceV2 StridedSliceV3",
    "AsStrided",
    "BroadcastTo BroadcastToD Expand ExpandD Tile TileD",
    "ViewCopy",
)
def copy(build: Builder, source: Tensor) -> None:
    elementwise(build, Formula(unchanged), [source], [build.out])


@kernel("MemcpyHostToDevice", "MemcpyDeviceToHost", timing_only=True)
def cross_link(build: Builder, source: Tensor | None = None) -> None:
    """The operand is the end that lies on the device."""
    ends = ([source], []) if source and build.name.endswith("Host") else ([], [build.out])
    build.add("link", (), *ends)
    build.note("The rate and the latency of the host link are assumed.")
