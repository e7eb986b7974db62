"""Which steps the profiler records."""

import warnings
from dataclasses import asdict, dataclass

import torch
from torch.profiler import ProfilerAction as ProfilerAction

from npusim.frontends.pytorch.torch_npu.profiler.experimental_config import warn


@dataclass
class Schedule:
    """PyTorch's schedule, with the vendor's order of arguments and its defaults."""

    wait: int
    active: int
    warmup: int = 0
    repeat: int = 0
    skip_first: int = 0
    skip_first_wait: int = 0

    def __post_init__(self) -> None:
        for name, steps in asdict(self).items():
            least = int(name == "active")
            if not isinstance(steps, int) or steps < least:
                warn(f"the schedule's {name} is {steps!r}, and is taken to be {least}")
                setattr(self, name, least)
        # PyTorch warns of a schedule with no warm-up, which skews nothing here.
        with warnings.catch_warnings(action="ignore"):
            self._action_at = torch.profiler.schedule(**asdict(self))

    def __call__(self, step: int) -> ProfilerAction:
        if step < 0:
            raise ValueError(f"the step is {step}; give 0 or more")
        action: ProfilerAction = self._action_at(step)
        return action
