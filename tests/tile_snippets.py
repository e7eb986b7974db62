"""Kernels from a few lines of text, and pairs of them that differ in one fault."""

import linecache
import re
from itertools import count
from textwrap import dedent, indent

import numpy as np

import npusim
from npusim.frontends.pypto_pro import language as pl

Rows = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]
X = np.arange(1024, dtype=np.float32).reshape(16, 64)
_NUMBERS = count()


def defined(header, text, names):
    """A function whose source can be read, as that of a notebook's cell can."""
    source = f"def snippet({header}):\n{indent(dedent(text).strip(), '    ')}\n"
    file, names = f"<snippet-{next(_NUMBERS)}>", dict(names)
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(compile(source, file, "exec"), names)
    return names["snippet"]


def twins(text):
    """The faulty text and the clean one, from text with choices such as `<<faulty|clean>>`."""
    return [re.sub(r"<<(.*?)\|(.*?)>>", rf"\{side}", text) for side in (1, 2)]


def tile(slot, shape=(8, 64), dtype=pl.DT_FP32, layout=None, space="Vec", address=None):
    """A tile with a lock and 4 KiB of its own."""
    kind = pl.TileType(shape, dtype, pl.MemorySpace[space], layout=layout)
    start = slot * 4096 if address is None else address
    return pl.make_tile_group(type=kind, addrs=start, mutex_ids=[slot]).current()


def send(source, target, event_id=0):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=event_id)


def receive(source, target, event_id=0):
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=event_id)


NAMES = {
    **{name: getattr(pl, name) for name in dir(pl) if name.startswith("DT_")},
    **pl.TensorLayout.__members__,
    **pl.PipeType.__members__,
    **{"pl": pl, "np": np, "Rows": Rows, "tile": tile, "send": send, "receive": receive},
    "__name__": "snippets",
}


def launch(text, section="vector", blocks=1, shortcuts=True, **names):
    """Run text that may use the tensors `x` and `y`, and `n`, which is 2. Gives y and a trace."""
    if section:
        text = f"with pl.section_{section}():\n{indent(dedent(text).strip(), '    ')}"
    kernel = pl.jit()(defined("x: Rows, y: Rows, n: DT_INT32", text, NAMES | names))
    y = np.zeros_like(X)
    with npusim.Device("950", shortcuts=shortcuts) as device:
        kernel[None, blocks](X, y, 2)
    return y, device.trace
