"""Kernels that copy between two views of one dtype, and across the link to the host."""

from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import Formula, unchanged
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.spec import kernel
from npusim.program import Hop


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
    link, size_bytes = build.product.interconnect.host, (ends[0] or ends[1])[0].size_bytes
    hop = Hop("host", link.latency_us, size_bytes, link.bandwidth_bytes_per_s)
    build.add("link", (), *ends, hops=[hop])
    build.note("The rate and the latency of the host link are assumed.")


@kernel("MemcpyDeviceToDevice", "Memset", timing_only=True)
def write_bytes(build: Builder, source: Tensor | None = None) -> None:
    """The runtime's own copy or fill, which takes no core."""
    hbm, sources = build.product.hbm, [source] if source else []
    size_bytes = sum(tensor.size_bytes for tensor in (*sources, build.out))
    rate = hbm.bandwidth_bytes_per_s * hbm.efficiency
    hop = Hop("hbm", build.product.launch.base_us, size_bytes, rate)
    build.add("link", (), sources, [build.out], hops=[hop])
    build.note("The runtime's copies and fills are assumed to reach the rate of HBM.")
