"""Programs: the one form that every op and every user's kernel takes."""

from npusim.program.buffers import Buffer, BufferAllocator, Ring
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
from npusim.program.programs import BlockGroup, Hop, Program, group_blocks

__all__ = [
    "BlockGroup",
    "Buffer",
    "BufferAllocator",
    "Compute",
    "Copy",
    "Deferred",
    "Hop",
    "Instruction",
    "Loop",
    "Matmul",
    "Program",
    "Ring",
    "SetFlag",
    "Step",
    "Stream",
    "WaitFlag",
    "Work",
    "group_blocks",
]
