"""The C prototype of each call of `npusim.acl`, and the header and the library that hold it."""

import re
from functools import cache
from typing import NamedTuple

from npusim.frontends.acl.signatures import functions

RUNTIME_HEADER, DESCRIPTOR_HEADER = "acl/acl.h", "aclnn/acl_meta.h"

# C, with two marks. `out` is a pointer to a result. `name[count]` is a pointer to that many items,
# which may be null after `?`.
_RUNTIME = """
aclError aclInit(const char *configPath)
aclError aclFinalize()
const char *aclGetRecentErrMsg()
size_t aclDataTypeSize(aclDataType dataType)
aclError aclrtSetDevice(int32_t deviceId)
aclError aclrtResetDevice(int32_t deviceId)
aclError aclrtGetDevice(out int32_t deviceId)
aclError aclrtGetDeviceCount(out uint32_t count)
aclError aclrtGetRunMode(out aclrtRunMode runMode)
const char *aclrtGetSocName()
aclError aclrtSynchronizeDevice()
aclError aclrtCreateContext(out aclrtContext context, int32_t deviceId)
aclError aclrtSetCurrentContext(aclrtContext context)
aclError aclrtDestroyContext(aclrtContext context)
aclError aclrtCreateStream(out aclrtStream stream)
aclError aclrtSynchronizeStream(aclrtStream stream)
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout)
aclError aclrtDestroyStream(aclrtStream stream)
aclError aclrtCreateEvent(out aclrtEvent event)
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream)
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)
aclError aclrtSynchronizeEvent(aclrtEvent event)
aclError aclrtEventElapsedTime(out float ms, aclrtEvent startEvent, aclrtEvent endEvent)
aclError aclrtDestroyEvent(aclrtEvent event)
aclError aclrtMalloc(out void *devPtr, size_t size, aclrtMemMallocPolicy policy)
aclError aclrtFree(void *devPtr)
aclError aclrtMallocHost(out void *hostPtr, size_t size)
aclError aclrtFreeHost(void *hostPtr)
aclError aclrtGetMemInfo(aclrtMemAttr attr, out size_t free, out size_t total)
aclError aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind)
aclError aclrtMemcpyAsync(void *dst, size_t destMax, const void *src, size_t count,
    aclrtMemcpyKind kind, aclrtStream stream)
aclError aclrtMemset(void *devPtr, size_t maxCount, int32_t value, size_t count)
aclError aclrtMemsetAsync(void *devPtr, size_t maxCount, int32_t value, size_t count,
    aclrtStream stream)
"""
_DESCRIPTORS = """
aclTensor *aclCreateTensor(const int64_t viewDims[viewDimsNum], uint64_t viewDimsNum,
    aclDataType dataType, const int64_t stride[viewDimsNum]?, int64_t offset, aclFormat format,
    const int64_t storageDims[storageDimsNum], uint64_t storageDimsNum, void *tensorData)
aclnnStatus aclInitTensor(aclTensor *tensor, const int64_t viewDims[viewDimsNum],
    uint64_t viewDimsNum, aclDataType dataType, const int64_t stride[viewDimsNum]?, int64_t offset,
    aclFormat format, const int64_t storageDims[storageDimsNum], uint64_t storageDimsNum,
    void *tensorData)
aclScalar *aclCreateScalar(void *value, aclDataType dataType)
aclTensorList *aclCreateTensorList(const aclTensor *const value[size], uint64_t size)
aclScalarList *aclCreateScalarList(const aclScalar *const value[size], uint64_t size)
aclIntArray *aclCreateIntArray(const int64_t value[size], uint64_t size)
aclBoolArray *aclCreateBoolArray(const bool value[size], uint64_t size)
aclFloatArray *aclCreateFloatArray(const float value[size], uint64_t size)
aclnnStatus aclDestroyTensor(const aclTensor *tensor)
aclnnStatus aclDestroyScalar(const aclScalar *scalar)
aclnnStatus aclDestroyTensorList(const aclTensorList *array)
aclnnStatus aclDestroyScalarList(const aclScalarList *array)
aclnnStatus aclDestroyIntArray(const aclIntArray *array)
aclnnStatus aclDestroyBoolArray(const aclBoolArray *array)
aclnnStatus aclDestroyFloatArray(const aclFloatArray *array)
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor)
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor)
"""
_PHASES = """
aclnnStatus {name}GetWorkspaceSize({own}, out uint64_t workspaceSize, out aclOpExecutor *executor)
aclnnStatus {name}(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor,
    aclrtStream stream)
"""
_FUNCTION = re.compile(r"^(\w.*?) ?(\w+)\(([^)]*)\)", re.MULTILINE)
_PARAMETER = re.compile(r"\s*(out )?(.*?) ?(\w+)(?:\[(\w+)\])?(\?)?")


class CParameter(NamedTuple):
    name: str
    # Of an item, for a result or an array.
    type: str
    is_result: bool
    counted_by: str | None
    is_optional: bool

    @property
    def is_pointer(self) -> bool:
        return self.is_result or bool(self.counted_by) or self.type.endswith("*")

    def __str__(self) -> str:
        return _joined(self.type, "*" * (self.is_result or bool(self.counted_by)) + self.name)


class Prototype(NamedTuple):
    name: str
    returns: str
    parameters: tuple[CParameter, ...]
    header: str
    library: str

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.parameters)) or "void"
        return f"{_joined(self.returns, self.name)}({listed})"


def _joined(c_type: str, name: str) -> str:
    return c_type + name if c_type.endswith("*") else f"{c_type} {name}"


def _parameter(text: str) -> CParameter:
    match = _PARAMETER.fullmatch(text)
    assert match, text
    is_result, c_type, name, count, is_optional = match.groups()
    return CParameter(name, c_type, bool(is_result), count, bool(is_optional))


@cache
def prototypes() -> dict[str, Prototype]:
    texts = [(_RUNTIME, RUNTIME_HEADER, "ascendcl"), (_DESCRIPTORS, DESCRIPTOR_HEADER, "nnopbase")]
    for each in functions().values():
        own = ", ".join(_joined(parameter.c_type, parameter.name) for parameter in each.parameters)
        text = _PHASES.format(name=each.name, own=own)
        texts.append((text, f"aclnnop/aclnn_{each.header}.h", "opapi"))
    return {
        name: Prototype(name, returns, tuple(_parameter(p) for p in listed.split(",") if p), *home)
        for text, *home in texts
        for returns, name, listed in _FUNCTION.findall(text)
    }
