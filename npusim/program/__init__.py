"""Programs: the one form that every op and every user's kernel takes."""

from npusim.program.buffers import Buffer, Layout, Ring
from npusim.program.instructions import (
    Compute,
    Copy,
    Deferred,
    Instruction,
    Loop,
    Matmul,
    SetFlag,
    Step,
    Stream,
    WaitFlag,
    Work,
)
from npusim.program.kernel import BlockGroup, Kernel, group_blocks

__all__ = [
    "BlockGroup",
    "Buffer",
    "Compute",
    "Copy",
    "Deferred",
    "Instruction",
    "Kernel",
    "Layout",
    "Loop",
    "Matmul",
    "Ring",
    "SetFlag",
    "Step",
    "Stream",
    "WaitFlag",
    "Work",
    "group_blocks",
]
