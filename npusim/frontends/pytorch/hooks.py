"""The few places where PyTorch reaches a device other than through its dispatcher."""


def install() -> None:
    pass
