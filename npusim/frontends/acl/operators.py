"""The aclnn entry points: each op's parameters, in the vendor's order."""

from collections.abc import Callable

from npusim.frontends.acl.arguments import Argument
from npusim.frontends.acl.descriptors import aclScalar, aclTensor, aclTensorList
from npusim.frontends.acl.executors import Prepared, aclOpExecutor, execute, prepare
from npusim.frontends.acl.pointers import Pointer
from npusim.frontends.acl.state import aclrtStream, returns_status

__all__ = [
    "aclnnAdd",
    "aclnnAddGetWorkspaceSize",
    "aclnnAdds",
    "aclnnAddsGetWorkspaceSize",
    "aclnnForeachAddcdivScalar",
    "aclnnForeachAddcdivScalarGetWorkspaceSize",
    "aclnnForeachAddcdivScalarV2",
    "aclnnForeachAddcdivScalarV2GetWorkspaceSize",
    "aclnnInplaceAdd",
    "aclnnInplaceAddGetWorkspaceSize",
    "aclnnInplaceAdds",
    "aclnnInplaceAddsGetWorkspaceSize",
    "aclnnInplacePowTensorScalar",
    "aclnnInplacePowTensorScalarGetWorkspaceSize",
    "aclnnPowTensorScalar",
    "aclnnPowTensorScalarGetWorkspaceSize",
]


def _tensor(name: str, given: aclTensor | None) -> Argument:
    return Argument(name, given, (aclTensor,))


def _scalar(name: str, given: aclScalar | None) -> Argument:
    return Argument(name, given, (aclScalar,))


def _list(name: str, given: aclTensorList | None) -> Argument:
    return Argument(name, given, (aclTensorList,), refuses_private_formats=True)


def aclnnAddGetWorkspaceSize(
    self: aclTensor | None, other: aclTensor | None, alpha: aclScalar | None, out: aclTensor | None
) -> Prepared:
    return prepare(
        "aclnnAdd",
        _tensor("self", self),
        _tensor("other", other),
        _scalar("alpha", alpha),
        _tensor("out", out),
    )


def aclnnAddsGetWorkspaceSize(
    self: aclTensor | None, other: aclScalar | None, alpha: aclScalar | None, out: aclTensor | None
) -> Prepared:
    return prepare(
        "aclnnAdds",
        _tensor("self", self),
        _scalar("other", other),
        _scalar("alpha", alpha),
        _tensor("out", out),
    )


def aclnnInplaceAddGetWorkspaceSize(
    selfRef: aclTensor | None, other: aclTensor | None, alpha: aclScalar | None
) -> Prepared:
    return prepare(
        "aclnnInplaceAdd",
        _tensor("selfRef", selfRef),
        _tensor("other", other),
        _scalar("alpha", alpha),
    )


def aclnnInplaceAddsGetWorkspaceSize(
    selfRef: aclTensor | None, other: aclScalar | None, alpha: aclScalar | None
) -> Prepared:
    return prepare(
        "aclnnInplaceAdds",
        _tensor("selfRef", selfRef),
        _scalar("other", other),
        _scalar("alpha", alpha),
    )


def aclnnPowTensorScalarGetWorkspaceSize(
    self: aclTensor | None, exponent: aclScalar | None, out: aclTensor | None
) -> Prepared:
    return prepare(
        "aclnnPowTensorScalar",
        _tensor("self", self),
        _scalar("exponent", exponent),
        _tensor("out", out),
    )


def aclnnInplacePowTensorScalarGetWorkspaceSize(
    selfRef: aclTensor | None, exponent: aclScalar | None
) -> Prepared:
    return prepare(
        "aclnnInplacePowTensorScalar", _tensor("selfRef", selfRef), _scalar("exponent", exponent)
    )


def aclnnForeachAddcdivScalarGetWorkspaceSize(
    x1: aclTensorList | None,
    x2: aclTensorList | None,
    x3: aclTensorList | None,
    scalar: aclTensor | aclScalar | None,
    out: aclTensorList | None,
) -> Prepared:
    """The vendor's reference puts `scalar` on the host and its code on the device; both work."""
    return prepare(
        "aclnnForeachAddcdivScalar",
        _list("x1", x1),
        _list("x2", x2),
        _list("x3", x3),
        Argument("scalar", scalar, (aclTensor, aclScalar), may_be_on_host=True),
        _list("out", out),
    )


def aclnnForeachAddcdivScalarV2GetWorkspaceSize(
    x1: aclTensorList | None,
    x2: aclTensorList | None,
    x3: aclTensorList | None,
    scalar: aclScalar | None,
    out: aclTensorList | None,
) -> Prepared:
    return prepare(
        "aclnnForeachAddcdivScalar",
        _list("x1", x1),
        _list("x2", x2),
        _list("x3", x3),
        _scalar("scalar", scalar),
        _list("out", out),
        version="V2",
    )


def _second_phase(
    name: str,
) -> Callable[[Pointer, int, aclOpExecutor | None, aclrtStream | None], int]:
    """As on the device, the executor decides what runs; the name only labels errors."""

    def run(
        workspace: Pointer,
        workspaceSize: int,
        executor: aclOpExecutor | None,
        stream: aclrtStream | None,
    ) -> None:
        """Run the call that phase 1 planned, and give the status."""
        execute(workspace, workspaceSize, executor, stream)

    run.__name__ = run.__qualname__ = name
    return returns_status(run)


aclnnAdd = _second_phase("aclnnAdd")
aclnnAdds = _second_phase("aclnnAdds")
aclnnInplaceAdd = _second_phase("aclnnInplaceAdd")
aclnnInplaceAdds = _second_phase("aclnnInplaceAdds")
aclnnPowTensorScalar = _second_phase("aclnnPowTensorScalar")
aclnnInplacePowTensorScalar = _second_phase("aclnnInplacePowTensorScalar")
aclnnForeachAddcdivScalar = _second_phase("aclnnForeachAddcdivScalar")
aclnnForeachAddcdivScalarV2 = _second_phase("aclnnForeachAddcdivScalarV2")
