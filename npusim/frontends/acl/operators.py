"""The aclnn entry points: two for each function."""

from inspect import Parameter, Signature
from typing import Any

from npusim.base.errors import RefusedError
from npusim.frontends.acl.enum_values import ACLNN_SUCCESS
from npusim.frontends.acl.executors import aclOpExecutor, execute, prepare
from npusim.frontends.acl.pointers import Pointer
from npusim.frontends.acl.queues import aclrtStream
from npusim.frontends.acl.signatures import Function, functions
from npusim.frontends.acl.state import report, returns_status


def _phases(function: Function) -> dict[str, Any]:
    kind = Parameter.POSITIONAL_OR_KEYWORD
    signature = Signature([Parameter(each.name, kind) for each in function.parameters])

    def first(*args: Any, **kwargs: Any) -> tuple[int, aclOpExecutor | None, int]:
        """Check the call. Gives the workspace size in bytes, the executor and the status."""
        try:
            given = signature.bind(*args, **kwargs).args
        except TypeError as error:
            raise TypeError(f"{first.__name__}{signature}: {error}") from None
        try:
            executor = prepare(function, given)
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
    first.__name__ = first.__qualname__ = f"{function.name}GetWorkspaceSize"
    second.__name__ = second.__qualname__ = function.name
    return {first.__name__: first, function.name: returns_status(second)}


def entry_points() -> dict[str, Any]:
    return {name: phase for each in functions().values() for name, phase in _phases(each).items()}
