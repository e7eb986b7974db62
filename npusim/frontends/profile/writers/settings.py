"""What a profile records."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Settings:
    """The defaults record everything, as `npusim export` does."""

    level: str = "Level1"
    with_host: bool = True
    with_device: bool = True
    with_counters: bool = True
    record_shapes: bool = True
    with_stack: bool = True
    with_modules: bool = True
    rank: int = 0
    device_id: int = 0
    # The user's own, from `add_metadata`.
    metadata: dict[str, Any] = field(default_factory=dict)
