/* Makes mistakes, printing each status and cause. Then it crashes if it is told how, or gives 7. */
#include <string.h>

#include "aclnnop/aclnn_neg.h"
#include "tensors.h"

static void show(int status) { printf("%d %s\n", status, aclGetRecentErrMsg()); }

int main(int count, char **arguments) {
    float values[16] = {0};
    uint64_t size;
    aclOpExecutor *executor;
    void *pinned;
    Matrix x = upload(values, 2, 4, ACL_FLOAT);
    int64_t shape[] = {4}, stride[] = {2}, whole[] = {8};
    aclTensor *odd = aclCreateTensor(shape, 1, ACL_FLOAT, stride, 1, 2, whole, 1, x.address);

    show(aclnnNegGetWorkspaceSize(NULL, x.tensor, &size, &executor));
    show(aclnnNegGetWorkspaceSize(x.tensor, x.tensor, NULL, &executor));
    show(aclnnNegGetWorkspaceSize((aclTensor *)values, x.tensor, &size, &executor));
    CHECK(aclnnInplaceNegGetWorkspaceSize(odd, &size, &executor));
    show(aclnnInplaceNeg(x.address, size - 1, executor, NULL));
    show(aclnnInplaceNeg(x.address, size, executor, NULL));
    aclDestroyTensor(odd);
    show(aclnnInplaceNegGetWorkspaceSize(odd, &size, &executor));
    show(aclrtMemcpy(values, 64, x.address, 36, ACL_MEMCPY_DEVICE_TO_HOST));
    show(aclrtMemcpy(values, 64, x.address, 32, ACL_MEMCPY_HOST_TO_DEVICE));
    CHECK(aclrtMallocHost(&pinned, 16));
    show(aclrtMemcpy((char *)pinned + 8, 32, x.address, 16, ACL_MEMCPY_DEVICE_TO_HOST));
    show(aclrtFreeHost(values));
    show(aclrtSynchronizeStream(values));
    show(aclCreateIntArray(shape, (uint64_t)-1) == NULL);
    show(aclCreateTensor(NULL, 1, ACL_FLOAT, NULL, 0, 2, shape, 1, x.address) == NULL);

    CHECK(aclnnInplaceNegGetWorkspaceSize(x.tensor, &size, &executor));
    CHECK(aclnnInplaceNeg(NULL, 0, executor, NULL)); /* launch */
    CHECK(aclrtMemcpy(values, 32, x.address, 32, ACL_MEMCPY_DEVICE_TO_HOST)); /* early */
    if (count == 1) return 7;
    if (!strcmp(arguments[1], "read")) return *(volatile int *)x.address;
    return aclrtMemcpy(x.address, 32, (void *)8, 32, ACL_MEMCPY_HOST_TO_DEVICE);
}
