"""`torch.npu`."""

import torch

from npusim.frontends.pytorch.randomness import generator


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def current_device() -> int:
    return 0


def device_count() -> int:
    return 1


def _is_in_bad_fork() -> bool:
    return False


def manual_seed_all(seed: int) -> None:
    generator.manual_seed(int(seed))


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]
