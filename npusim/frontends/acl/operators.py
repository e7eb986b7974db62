"""The aclnn entry points: each op's parameters, in the vendor's order."""

from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from typing import Any

from npusim.frontends.acl.descriptor_arguments import Argument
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

_Kind = Callable[[str, Any], Argument]
_FirstPhase = Callable[..., Prepared]
_SecondPhase = Callable[[Pointer, int, aclOpExecutor | None, aclrtStream | None], int]

_TENSOR = partial(Argument, kinds=(aclTensor,))
_SCALAR = partial(Argument, kinds=(aclScalar,))
_LIST = partial(Argument, kinds=(aclTensorList,), refuses_private_formats=True)
# The vendor's reference puts this on the host and its code on the device; both work.
_ANY_SCALAR = partial(Argument, kinds=(aclTensor, aclScalar), may_be_on_host=True)


def _phases(op: str, version: str = "", /, **kinds: _Kind) -> tuple[_FirstPhase, _SecondPhase]:
    """An op's two entry points. `kinds` are the parameters of the first."""
    name = op + version
    signature = Signature([Parameter(each, Parameter.POSITIONAL_OR_KEYWORD) for each in kinds])

    def first(*args: Any, **kwargs: Any) -> Prepared:
        """Check the call. Gives the workspace size in bytes, the executor and the status."""
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{first.__name__}{signature}: {error}") from None
        arguments = tuple(kind(each, given[each]) for each, kind in kinds.items())
        return prepare(first.__name__, op, arguments)

    def second(
        workspace: Pointer,
        workspaceSize: int,
        executor: aclOpExecutor | None,
        stream: aclrtStream | None,
    ) -> None:
        """Run the call that the executor holds, whichever op that is, and give the status."""
        execute(workspace, workspaceSize, executor, stream)

    first.__signature__ = signature  # type: ignore[attr-defined]
    first.__name__ = first.__qualname__ = f"{name}GetWorkspaceSize"
    second.__name__ = second.__qualname__ = name
    return first, returns_status(second)


aclnnAddGetWorkspaceSize, aclnnAdd = _phases(
    "aclnnAdd", self=_TENSOR, other=_TENSOR, alpha=_SCALAR, out=_TENSOR
)
aclnnAddsGetWorkspaceSize, aclnnAdds = _phases(
    "aclnnAdds", self=_TENSOR, other=_SCALAR, alpha=_SCALAR, out=_TENSOR
)
aclnnInplaceAddGetWorkspaceSize, aclnnInplaceAdd = _phases(
    "aclnnInplaceAdd", selfRef=_TENSOR, other=_TENSOR, alpha=_SCALAR
)
aclnnInplaceAddsGetWorkspaceSize, aclnnInplaceAdds = _phases(
    "aclnnInplaceAdds", selfRef=_TENSOR, other=_SCALAR, alpha=_SCALAR
)
aclnnPowTensorScalarGetWorkspaceSize, aclnnPowTensorScalar = _phases(
    "aclnnPowTensorScalar", self=_TENSOR, exponent=_SCALAR, out=_TENSOR
)
aclnnInplacePowTensorScalarGetWorkspaceSize, aclnnInplacePowTensorScalar = _phases(
    "aclnnInplacePowTensorScalar", selfRef=_TENSOR, exponent=_SCALAR
)
aclnnForeachAddcdivScalarGetWorkspaceSize, aclnnForeachAddcdivScalar = _phases(
    "aclnnForeachAddcdivScalar", x1=_LIST, x2=_LIST, x3=_LIST, scalar=_ANY_SCALAR, out=_LIST
)
aclnnForeachAddcdivScalarV2GetWorkspaceSize, aclnnForeachAddcdivScalarV2 = _phases(
    "aclnnForeachAddcdivScalar", "V2", x1=_LIST, x2=_LIST, x3=_LIST, scalar=_SCALAR, out=_LIST
)
