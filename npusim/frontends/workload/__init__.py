"""The workload YAML: tensors, and the ops to run on them."""

from npusim.frontends.workload.host_fit import check_host_memory
from npusim.frontends.workload.npy import save_outputs
from npusim.frontends.workload.parsing import DEFAULT_WORKLOAD, load_workload
from npusim.frontends.workload.running import run_workload
from npusim.frontends.workload.schema import Workload

__all__ = [
    "DEFAULT_WORKLOAD",
    "Workload",
    "check_host_memory",
    "load_workload",
    "run_workload",
    "save_outputs",
]
