"""`torchair.CompilerConfig`."""

from typing import Any


class CompilerConfig:
    """Takes any option in any group, with no effect: nothing is compiled."""

    def __getattr__(self, group: str) -> Any:
        if group.startswith("_"):
            raise AttributeError(group)
        return vars(self).setdefault(group, CompilerConfig())
