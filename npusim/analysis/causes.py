"""The values of `bound`, and the causes on a critical path, in words."""

from typing import NamedTuple


class Cause(NamedTuple):
    name: str
    # What to try in the program.
    advice: str


# The author of a Triton kernel writes no loops over elements.
COMPILED_SCALAR_ADVICE = (
    "Use fewer instances, as each pays a prologue, and load whole rows, as single elements go "
    "through the scalar unit."
)
CAUSES = {
    "launch": Cause("kernel launch", "Fuse it with its neighbours, or give each call more work."),
    "hbm": Cause(
        "HBM bandwidth",
        "Move fewer bytes: use a narrower dtype, or fuse ops that share data.",
    ),
    "l2": Cause(
        "L2 bandwidth", "Move fewer bytes: reuse a tile while it is in the core's buffers."
    ),
    "dma": Cause(
        "the cores' own transfer pipes",
        "Keep every core busy, move long contiguous rows, and double buffer to overlap transfers.",
    ),
    "latency": Cause(
        "the latency of transfers",
        "Use larger tiles, and double buffer so that one tile loads while another is worked on.",
    ),
    "vector": Cause(
        "vector arithmetic",
        "Keep every core busy, and use fewer instructions or a narrower dtype.",
    ),
    "cube": Cause(
        "cube arithmetic",
        "Keep every core busy, or use a dtype that the cube multiplies faster.",
    ),
    "scalar": Cause("scalar work", "Replace loops over elements with vector instructions."),
    "aicpu": Cause("the AI CPU", "Use a dtype that the vector cores support."),
    "link": Cause(
        "the link to the host", "Keep tensors on the device, or copy them in fewer calls."
    ),
    "interconnect": Cause(
        "the links between chips",
        "Send fewer bytes in fewer calls, or let it run beside kernels on another stream.",
    ),
}
