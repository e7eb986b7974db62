"""Python runs this as a child of `npusim exec` starts. It imports npusim only once it is needed."""

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec

_SETUP = json.loads(os.environ.get("NPUSIM_CHILD", '{"modules": []}'))


class _Installer:
    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name not in _SETUP["modules"]:
            return None
        _SETUP["modules"] = []
        # The child may be another Python, or may have installed a device of its own.
        if find_spec("npusim") is None:
            return None
        from npusim.frontends import vendor

        if vendor.is_installed():
            return None
        vendor.install(**_SETUP["options"])
        return sys.meta_path[0].find_spec(name, None)


def _run_the_hidden_one() -> None:
    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


sys.meta_path.insert(0, _Installer())
_run_the_hidden_one()
