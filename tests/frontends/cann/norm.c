/* Prints the layer norm of (x + 1.5 * 2) ** 2, where x[i] is sin(i). */
#include <math.h>

#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_layer_norm.h"
#include "aclnnop/aclnn_pow.h"
#include "tensors.h"

int main(void) {
    float values[32], alpha = 1.5f;
    int64_t two = 2, length = 8;
    for (int i = 0; i < 32; i++) values[i] = sinf((float)i);
    CHECK(aclInit(NULL));
    Matrix x = upload(values, 4, 8, ACL_FLOAT), y = upload(NULL, 4, 8, ACL_FLOAT);
    aclScalar *other = aclCreateScalar(&two, ACL_INT64);
    RUN(aclnnInplaceAdds, x.tensor, other, aclCreateScalar(&alpha, ACL_FLOAT));
    RUN(aclnnInplacePowTensorScalar, x.tensor, other);
    aclIntArray *shape = aclCreateIntArray(&length, 1);
    RUN(aclnnLayerNorm, x.tensor, shape, NULL, NULL, 0.25, y.tensor, NULL, NULL);
    download(x, values);
    download(y, values);
    for (int i = 0; i < 32; i++) printf("%f\n", values[i]);
    return aclFinalize();
}
