"""The vendor's C names, on the current device. `npusim.frontends.acl` defines them."""

from npusim.frontends.acl import *  # noqa: F403
