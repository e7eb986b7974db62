"""Copies between the host and the device, which an exported trace lists among its kernels."""

from npusim.frontends.profile.translation import Placed, translates


@translates("MemcpyHostToDevice")
def _to_device(placed: Placed) -> None:
    placed.op("MemcpyHostToDevice", placed.output())


@translates("MemcpyDeviceToHost")
def _to_host(placed: Placed) -> None:
    placed.op("MemcpyDeviceToHost", placed.input(0))
