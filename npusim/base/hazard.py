"""What programs, the engine and traces all report of a fault."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hazard:
    """A fault of a program that a real chip would show only as an occasional wrong value."""

    kind: str
    message: str
    memory: str
    start_byte: int
    end_byte: int
    sources: tuple[str, ...]
