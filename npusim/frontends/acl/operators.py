"""The aclnn entry points: two for each op that declares them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from inspect import Parameter, Signature
from types import UnionType
from typing import Any, get_args

from npusim.base.errors import RefusedError
from npusim.base.tensor import Scalar, Tensor
from npusim.frontends.acl.descriptor_arguments import Argument
from npusim.frontends.acl.descriptors import aclScalar, aclTensor, aclTensorList
from npusim.frontends.acl.enum_values import ACLNN_SUCCESS
from npusim.frontends.acl.executors import aclOpExecutor, execute, prepare
from npusim.frontends.acl.pointers import Pointer
from npusim.frontends.acl.state import aclrtStream, report, returns_status
from npusim.ops.registry import Op, all_ops, find_op

_Kind = Callable[[str, Any], Argument]
_SCALAR = partial(Argument, kinds=(aclScalar,))


def _kind(annotation: object) -> _Kind:
    """What a parameter takes in C. Anything but a descriptor is passed as it is."""
    options = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    if Tensor in options and Scalar in options:
        # The vendor's docs put this on the host, and its code on the device; both work here.
        return partial(Argument, kinds=(aclTensor, aclScalar), may_be_on_host=True)
    if Tensor in options:
        return partial(Argument, kinds=(aclTensor,))
    if Sequence[Tensor] in options:
        return partial(Argument, kinds=(aclTensorList,), refuses_private_formats=True)
    return _SCALAR if Scalar in options else partial(Argument, kinds=())


def _phases(op: Op, version: str = "", /, **changed: _Kind) -> dict[str, Any]:
    """An op's two entry points by name, with the kinds of some parameters `changed`."""
    name, own = op.name + version, op.signature.parameters
    kinds = {
        "selfRef" if key == "self" and "Inplace" in name else key: _kind(parameter.annotation)
        for key, parameter in own.items()
    } | changed
    signature = Signature([Parameter(each, Parameter.POSITIONAL_OR_KEYWORD) for each in kinds])

    def first(*args: Any, **kwargs: Any) -> tuple[int, aclOpExecutor | None, int]:
        """Check the call. Gives the workspace size in bytes, the executor and the status."""
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{first.__name__}{signature}: {error}") from None
        arguments = tuple(kind(each, given[each]) for each, kind in kinds.items())
        try:
            executor = prepare(op.name, arguments)
        except RefusedError as error:
            return 0, None, report(first.__name__, error)
        return executor.workspace_bytes, executor, ACLNN_SUCCESS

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
    return {first.__name__: first, name: returns_status(second)}


@cache
def entry_points() -> dict[str, Any]:
    phases = _phases(find_op("aclnnForeachAddcdivScalar"), "V2", scalar=_SCALAR)
    for op in all_ops().values():
        phases |= _phases(op) if op.in_c else {}
    return phases
