"""`pypto_pro.language`, known as `pl`."""

import importlib
import pkgutil
from typing import Any

from npusim.frontends.pypto_pro.namespace import NAMES, look_up

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
# Importing a file binds its name here, which must not hide a name of the language.
globals().update({name: value for name, value in NAMES.items() if "." not in name})


def __getattr__(name: str) -> Any:
    return look_up(name)
