/* What the test programs share. It is valid as C and as C++. */
#include <stdio.h>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"

#define CHECK(call)                                        \
    do {                                                   \
        if ((call) != ACL_SUCCESS) {                       \
            fprintf(stderr, "%s\n", aclGetRecentErrMsg()); \
            exit(3);                                       \
        }                                                  \
    } while (0)

#define RUN(op, ...)                                                                \
    do {                                                                            \
        uint64_t size;                                                              \
        aclOpExecutor *executor;                                                    \
        void *workspace = NULL;                                                     \
        CHECK(op##GetWorkspaceSize(__VA_ARGS__, &size, &executor));                 \
        if (size) CHECK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));  \
        CHECK(op(workspace, size, executor, NULL));                                 \
        CHECK(aclrtSynchronizeStream(NULL));                                        \
        if (size) CHECK(aclrtFree(workspace));                                      \
    } while (0)

typedef struct {
    aclTensor *tensor;
    void *address;
    size_t bytes;
} Matrix;

static inline Matrix upload(const void *values, int64_t rows, int64_t columns, aclDataType type) {
    int64_t shape[] = {rows, columns};
    Matrix m = {NULL, NULL, (size_t)(rows * columns) * aclDataTypeSize(type)};
    CHECK(aclrtMalloc(&m.address, m.bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    if (values) CHECK(aclrtMemcpy(m.address, m.bytes, values, m.bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    m.tensor = aclCreateTensor(shape, 2, type, NULL, 0, ACL_FORMAT_ND, shape, 2, m.address);
    return m;
}

/* Frees the matrix. */
static inline void download(Matrix m, void *values) {
    CHECK(aclrtMemcpy(values, m.bytes, m.address, m.bytes, ACL_MEMCPY_DEVICE_TO_HOST));
    CHECK(aclDestroyTensor(m.tensor));
    CHECK(aclrtFree(m.address));
}
