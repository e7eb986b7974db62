"""The vendor's C interface, on the current device.

Out-parameters are returned, the status last. `None` is a null pointer, a device pointer is an
integer, host memory is a NumPy array, and lists carry their own lengths.
"""

# ruff: noqa: F403
from npusim.frontends.acl.allocation import *
from npusim.frontends.acl.descriptors import *
from npusim.frontends.acl.enum_values import *
from npusim.frontends.acl.executors import *
from npusim.frontends.acl.operators import entry_points as _entry_points
from npusim.frontends.acl.queues import *
from npusim.frontends.acl.runtime import *

globals().update(_entry_points())
