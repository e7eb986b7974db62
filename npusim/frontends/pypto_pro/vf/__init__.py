"""Vector functions: code on 256-byte registers, run as one instruction of the V pipe."""

import importlib
import pkgutil

# Each file adds its ops to `machine.OPS` as it is imported.
for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
