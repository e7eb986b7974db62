"""`pypto_pro.language`, known as `pl`."""

import sys
from typing import Any

from npusim.base.lazy import import_all
from npusim.frontends.pypto_pro.namespace import NAMES, look_up

import_all(__name__)
# Importing a file binds its name here, which must not hide a name of the language.
globals().update({name: value for name, value in NAMES.items() if "." not in name})


def __getattr__(name: str) -> Any:
    return look_up(name, sys._getframe(1))
