"""A launch that is given CPU tensors must fail, but a fault of the kernel itself comes first.

The vendor compiles before it looks at where the arguments lie. Here faults show as the body runs,
so it is run on a spare device.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from npusim.base.dtypes import dtype_of
from npusim.base.errors import NpusimError
from npusim.device import Device, current_device
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, ParserTypeError


def dry_run_if_on_cpu(launch: Callable[..., None], arguments: Mapping[str, Any]) -> None:
    torch = sys.modules.get("torch")
    tensors = {n: v for n, v in arguments.items() if torch and isinstance(v, torch.Tensor)}
    if torch is None or not any(tensor.is_cpu for tensor in tensors.values()):
        return
    try:
        held = dict(arguments)
        for name, tensor in tensors.items():
            raw = tensor.detach().cpu().reshape(-1).clone().view(torch.uint8).numpy()
            held[name] = raw.view(dtype_of(tensor.dtype).numpy).reshape(tensor.shape)[()]
        with Device(current_device().product, timing_only=True):
            launch(**held)
    except (ParserSyntaxError, ParserTypeError):
        raise
    except NpusimError:
        # The caller goes on to refuse the CPU tensors.
        return
