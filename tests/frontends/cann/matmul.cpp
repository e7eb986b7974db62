// Prints 0.5 * softmax(x @ x) in float16, where x[i] is cos(i).
#include <cmath>
#include <vector>

#include "aclnnop/aclnn_foreach_mul_scalar_list.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_softmax.h"
#include "tensors.h"

int main() {
    std::vector<aclFloat16> values;
    for (int i = 0; i < 256; i++) values.push_back(aclFloatToFloat16(std::cos(float(i))));
    auto x = upload(values.data(), 16, 16, aclDataType::ACL_FLOAT16);
    auto y = upload(nullptr, 16, 16, aclDataType::ACL_FLOAT16);
    RUN(aclnnMatmul, x.tensor, x.tensor, y.tensor, 0);
    RUN(aclnnSoftmax, y.tensor, -1, x.tensor);
    float half = 0.5f;
    aclScalar *factor = aclCreateScalar(&half, ACL_FLOAT);
    aclTensorList *list = aclCreateTensorList(&x.tensor, 1);
    RUN(aclnnForeachMulScalarList, list, aclCreateScalarList(&factor, 1), list);
    download(y, values.data());
    download(x, values.data());
    for (aclFloat16 value : values) printf("%f\n", aclFloat16ToFloat(value));
}
