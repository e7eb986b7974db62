"""Every aclnn function is called with the vendor's parameters, and compared with PyTorch."""

import inspect
import re

import pytest
import torch
from torch.nn import functional as F

import npusim
from npusim import acl
from npusim.frontends.acl import host_values, signatures
from npusim.frontends.acl.adapting import ADAPTERS
from npusim.frontends.acl.signatures import UNUSED, functions
from npusim.frontends.acl.torch_formulas import HOST_VALUES
from npusim.ops.registry import all_ops, find_op
from tests.frontends.c_calls import Out, check, first_phase, gradients, named, outs, quantised, rand

aten = torch.ops.aten
FLOAT = acl.ACL_FLOAT


X, Y, Z = (rand(3, 8, seed=seed) for seed in range(3))
ROW, BITS = rand(8, seed=4), torch.arange(24, dtype=torch.int32).view(3, 8)
IMAGE, VOLUME, FILTER = rand(2, 4, 6, 6), rand(1, 2, 4, 4, 4), rand(4, 2, 3, 3, seed=1)
PICKS = torch.tensor([[0, 2, 1], [7, 3, 4], [5, 6, 0]])


def fast_gelu(x):
    return x * torch.sigmoid(1.702 * x)


# Elementwise functions take their arguments in PyTorch's order, unless this says otherwise.
RENAMED = {
    "Add": lambda a, b, alpha=1: a + alpha * b,
    "Sub": lambda a, b, alpha=1: a - alpha * b,
    "Rsub": lambda a, b, alpha: b - alpha * a,
    "Addcmul": lambda a, b, c, value: a + value * b * c,
    "Addcdiv": lambda a, b, c, value: a + value * b / c,
    "Maximum": aten.clamp_min,
    "Minimum": aten.clamp_max,
    "SWhere": torch.where,
    "Zero": torch.zeros_like,
    "One": torch.ones_like,
    "Copy": lambda *tensors: tensors[-1],
    "FastGelu": fast_gelu,
    "FastGeluBackward": lambda upstream, x: gradients(fast_gelu, upstream, x)[0],
    **{name: getattr(torch, name.lower()) for name in ("IsInf", "IsNegInf", "IsPosInf")},
    "EluBackward": lambda g, a, s, i, is_result, x: aten.elu_backward(g, a, s, i, is_result, x),
}
SIMPLE = {"tensor", "numbers", "list", "scalar", "scalars"}
IRREGULAR = (
    "Arange Embedding Index RmsNormGrad DynamicQuant Adaptive Max$ Min$ InplaceCumprod ApplyTopK "
    "ForeachNorm InterleaveRope NpuFormatCast ScatterNd"
)
ELEMENTWISE = [
    name.removeprefix("aclnn")
    for name, function in functions().items()
    if {p.kind for p in function.parameters} <= SIMPLE or re.search("[Ee]luBackward$", name)
    if not re.match(f"aclnn({IRREGULAR.replace(' ', '|')})", name)
]


def reference(name):
    stem = re.sub("^(Inplace|Foreach)|(Tensor|Scalar|List|V2|Inplace)+$", "", name)
    stem = stem[:-1] if re.fullmatch("(Add|Sub|Rsub|Mul|Div|Lerp|FloorDivide)s", stem) else stem
    return RENAMED.get(stem) or getattr(aten, re.sub("(?<!^)(?=[A-Z])", "_", stem).lower())


def operand(name, position, parameter):
    if parameter.kind == "bool":
        return False
    if parameter.kind in ("scalar", "scalars", "numbers"):
        return 3 if re.search("Bitwise", name) else 0.25 + 0.5 * position
    if re.search("Bitwise|Gcd", name):
        return BITS.roll(position)
    value = rand(3, 8, seed=position)
    if parameter.name in ("mask", "condition") or "Logical" in name:
        return value > 0
    if name == "InplaceMaskedFillTensor" and position == 2:
        return torch.tensor(5.0)
    return value.abs() if re.search("Log|[Ss]qrt|Pow", name) else value


@pytest.fixture(scope="module")
def one_device():
    with npusim.Device("a2"):
        yield


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_an_elementwise_function(one_device, name):
    parameters = functions()[f"aclnn{name}"].parameters
    inputs = parameters if "Inplace" in name else parameters[:-1]
    values = [operand(name, *each) for each in enumerate(inputs)]
    expected = reference(name)(*values)
    if "Inplace" in name:
        values[0] = Out(expected.to(values[0].dtype), values[0])
    else:
        values.append(Out(expected))
    wrap = {"list": lambda v: [v], "scalars": lambda v: [v], "numbers": lambda v: torch.tensor([v])}
    assert check(
        name,
        *(
            wrap[p.kind](v) if p.kind in wrap else v
            for p, v in zip(parameters, values, strict=True)
        ),
    )


def movement_cases():
    yield "GeluV2", X, 1, Out(F.gelu(X, approximate="tanh"))
    yield "GeluBackwardV2", Y, X, "tanh", Out(aten.gelu_backward(Y, X, approximate="tanh"))
    yield "DivMod", X, Y, 0, Out(X / Y)
    yield "DivMods", X, 0.3, 1, Out((X / 0.3).trunc())
    yield "InplaceDivMod", Out((X / Y).floor(), X), Y, 2
    yield "InplaceDivMods", Out(X / 2, X), 2.0, 0
    yield "Clamp", X, None, 0.5, Out(X.clamp(max=0.5))
    yield "ClampTensor", X, Y, None, Out(X.clamp(min=Y))
    factors = torch.tensor([2.0, 3.0])
    yield (
        "ForeachAddcmulScalarList",
        [X, Y],
        [Y, Z],
        [Z, X],
        factors,
        outs([X + 2 * Y * Z, Y + 3 * Z * X]),
    )
    yield "Cast", X, acl.ACL_FLOAT16, Out(X.half())
    yield "Permute", X, [1, 0], Out(X.T.contiguous())
    yield "Cat", [X, Y], 1, Out(torch.cat([X, Y], 1))
    yield "Stack", [X, Y], 1, Out(torch.stack([X, Y], 1))
    yield "ConstantPadNd", X, [1, 2], 7.0, Out(F.pad(X, [1, 2], value=7))
    yield "Arange", 1.0, 4.0, 0.5, Out(torch.arange(1, 4, 0.5))
    for name, function in (("Tril", torch.tril), ("Triu", torch.triu)):
        yield name, X, 1, Out(function(X, 1))
        yield f"Inplace{name}", Out(function(X, -1), X), -1


def index_cases():
    rows, source = torch.tensor([2, 0]), Y[:, :3]
    yield "Embedding", X, rows, Out(X[rows])
    yield "IndexSelect", X, 1, rows, Out(X[:, rows])
    yield "GatherV2", X, 1, PICKS, Out(X[:, PICKS])
    yield "Gather", X, 1, PICKS, Out(X.gather(1, PICKS))
    yield "Scatter", X, 1, PICKS, source, 2, Out(X.scatter_reduce(1, PICKS, source, "prod"))
    yield "ScatterValue", X, 1, PICKS, 9.0, 0, Out(X.scatter(1, PICKS, 9.0))
    yield "InplaceScatter", Out(X.scatter_add(1, PICKS, source), X), 1, PICKS, source, 1
    yield "InplaceScatterValue", Out(X.scatter(1, PICKS, 9.0), X), 1, PICKS, 9.0, 0
    yield "ScatterAdd", X, 1, PICKS, source, Out(X.scatter_add(1, PICKS, source))
    yield "IndexAdd", X, 0, rows, Y[:2], 2.0, Out(X.index_add(0, rows, Y[:2], alpha=2))
    yield "IndexCopy", X, 0, rows, Y[:2], Out(X.index_copy(0, rows, Y[:2]))
    yield "InplaceIndexCopy", Out(X.index_copy(0, rows, Y[:2]), X), 0, rows, Y[:2]
    yield "Index", X, [rows[:0], rows], Out(X[:, rows])
    yield "IndexPutImpl", Out(X.index_put((rows,), Y[:2], True), X), [rows], Y[:2], True, False
    words = torch.tensor([1, 4, 1])
    expected = aten.embedding_dense_backward(X, words, 5, 4, True)
    yield "EmbeddingDenseBackward", X, words, 5, 4, True, Out(expected)


def axis_cases():
    yield "Max", X, Out(X.max().view(1))
    yield "Min", X, Out(X.min())
    yield "Prod", ROW, FLOAT, Out(ROW.prod())
    yield "ProdDim", X, 0, True, FLOAT, Out(X.prod(0, True))
    yield "ReduceSum", X, [], False, FLOAT, Out(X.sum())
    yield "Mean", X, [1], True, FLOAT, Out(X.mean(1, True))
    for name in ("Amax", "Amin"):
        yield name, X, [0], False, Out(getattr(X, name.lower())(0))
    yield "All", X > -1.5, [1], False, Out((X > -1.5).all(1))
    yield "Any", X > 1.5, [0], False, Out((X > 1.5).any(0).byte())
    yield "ArgMax", X, 1, False, Out(X.argmax(1).int())
    yield "ArgMin", X, 0, True, Out(X.argmin(0, True))
    yield "MaxDim", X, 1, False, Out(X.amax(1)), Out(X.argmax(1).int())
    yield "MinDim", X, 1, True, *outs(X.min(1, True))
    yield "Std", X, None, 0, False, Out(X.std(correction=0))
    yield "VarCorrection", X, [1], 2, False, Out(X.var(1, correction=2))
    yield "VarMean", X, [1], 1, True, *outs(torch.var_mean(X, 1, keepdim=True))
    yield "StdMeanCorrection", X, [0], 1, False, *outs(torch.std_mean(X, 0))
    yield "LinalgVectorNorm", X, 1.0, [1], False, FLOAT, Out(X.abs().sum(1))
    for name, function in (("Softmax", torch.softmax), ("LogSoftmax", torch.log_softmax)):
        yield name, X, 0, Out(function(X, 0))
        yield (
            f"{name}Backward",
            Y,
            function(X, 0),
            0,
            *outs(gradients(lambda x, f=function: f(x, 0), Y, X)),
        )
    yield "Cumsum", BITS, 1, FLOAT, Out(BITS.cumsum(1).float())
    yield "Cumprod", X, 0, acl.ACL_DT_UNDEFINED, Out(X.cumprod(0))
    yield "InplaceCumprod", Out(X.cumprod(1), X), 1
    yield "Cummax", X, 1, *outs(X.cummax(1))
    yield "Cummin", X, 0, *outs(X.cummin(0))
    yield "Sort", X, False, 0, True, *outs(X.sort(0, descending=True))
    yield "Topk", X.half(), 2, 1, False, True, *outs(X.half().topk(2, 1, False))
    target, weight, one = torch.tensor([1, 5, 2]), ROW.abs(), torch.tensor(1.0)

    def loss(x):
        return F.nll_loss(x, target, weight, ignore_index=5)

    total = weight[1] + weight[2]
    yield "NLLLoss", X, target, weight, 1, 5, Out(loss(X).view(1)), Out(total.view(1))
    yield "NLLLossBackward", one, X, target, weight, 1, 5, total, *outs(gradients(loss, one, X))


def norm_cases():
    def rms(x, gamma=ROW):
        return F.rms_norm(x, [8], gamma, 0.1)

    def rstd(x):
        return (x.square().mean(1, True) + 0.1).rsqrt()

    def swiglu(x):
        return F.silu(x[:, :4]) * x[:, 4:]

    normed, *statistics = torch.native_layer_norm(X, [8], ROW, Z[0], 0.1)
    yield "LayerNorm", X, [8], ROW, Z[0], 0.1, Out(normed), None, Out(statistics[1])
    dx, _, db = outs(gradients(lambda x, *p: F.layer_norm(x, [8], *p, 0.1), Y, X, ROW, Z[0]))
    yield "LayerNormBackward", Y, X, [8], *statistics, ROW, None, [1, 0, 1], dx, None, db
    yield "RmsNorm", X, ROW, 0.1, Out(rms(X)), Out(rstd(X))
    dy, x, gamma = Y.half(), X.half(), ROW.half()
    dx, dgamma = gradients(rms, dy.float(), x.float(), gamma.float())
    yield "RmsNormGrad", dy, x, rstd(x.float()), gamma, Out(dx.half()), Out(dgamma)
    yield "AddRmsNorm", X, Y, ROW, 0.1, *outs([rms(X + Y), rstd(X + Y), X + Y])
    yield "InplaceAddRmsNorm", Out(rms(X + Y), X), Out(X + Y, Y), ROW, 0.1, Out(rstd(X + Y))
    x, ones = X.half(), torch.ones(8).half()
    yield "DynamicQuant", x, None, *quantised(x.float())
    y, scale = quantised(rms(2 * x.float(), None))
    yield "AddRmsNormDynamicQuant", x, x, ones, None, None, 0.1, y, None, Out(2 * x), scale, None
    yield "DequantSwigluQuant", x, *[None] * 6, True, "dynamic", *quantised(swiglu(x.float()))
    yield "SwiGlu", X, -1, Out(swiglu(X))
    yield "SwiGluGrad", Y[:, :4], X, -1, *outs(gradients(swiglu, Y[:, :4], X))
    x, cos, sin = (each.view(1, 1, 3, 8) for each in (X, Y, Z))

    def rotated(x):
        return x * cos + torch.cat([-x[..., 4:], x[..., :4]], -1) * sin

    yield "RotaryPositionEmbedding", x, cos, sin, 0, Out(rotated(x))
    yield (
        "RotaryPositionEmbeddingGrad",
        x,
        cos,
        sin,
        None,
        0,
        *outs(gradients(rotated, x, x)),
        None,
        None,
    )
    weight, bias, mean, variance = ROW[:4], ROW[4:], torch.zeros(4), torch.ones(4)
    settings = weight, bias, 2, 4, 36, 2, 0.1
    yield "GroupNorm", IMAGE, *settings, *outs(torch.native_group_norm(IMAGE, *settings))
    running = mean.clone(), variance.clone()
    normed = Out(F.batch_norm(IMAGE, *running, weight, bias, True, 0.2, 0.1))
    saved = outs(torch.var_mean(IMAGE, [0, 2, 3], correction=0)[::-1])
    kept = Out(running[0], mean), Out(running[1], variance)
    yield "BatchNorm", IMAGE, weight, bias, *kept, True, 0.2, 0.1, normed, *saved


def optimiser_cases():
    weights = X.clone()
    optimiser = torch.optim.AdamW([weights], 0.1, (0.8, 0.9), 0.01, 0.2)
    weights.grad = Y
    optimiser.step()
    state = optimiser.state[weights]
    before = [each.clone() for each in (weights, state["exp_avg"], state["exp_avg_sq"])]
    weights.grad = Z
    optimiser.step()
    states = list(map(Out, (weights, state["exp_avg"], state["exp_avg_sq"]), before))
    yield (
        "ApplyAdamWV2",
        *states,
        None,
        Z,
        torch.tensor([1]),
        0.1,
        0.8,
        0.9,
        0.2,
        0.01,
        False,
        False,
    )
    numbers = torch.tensor([0.8, 0.9, 0.1, 0.2, 0.8, 0.9, 0.01]).split(1)
    yield "ApplyAdamW", *states, *numbers, Z, None, False, False


def cube_cases():
    for name in ("Matmul", "Mm"):
        yield name, X, Y.T, Out(X @ Y.T), 0
    yield "Mv", X, ROW, Out(X @ ROW), 0
    yield "Addmv", ROW[:3], X, ROW, 2.0, 0.5, Out(ROW[:3].addmv(X, ROW, alpha=2, beta=0.5)), 0
    for name, operands in (
        ("Addmm", (Z[:, :3], X, Y.T)),
        ("Baddbmm", (Z[None, :, :3], X[None], Y.T[None])),
    ):
        for beta, alpha in ((0.5, 2.0), (1, 1)):
            expected = getattr(torch, name.lower())(*operands, beta=beta, alpha=alpha)
            yield name, *operands, beta, alpha, Out(expected), 0
            yield f"Inplace{name}", Out(expected, operands[0]), *operands[1:], beta, alpha, 0
    yield "BatchMatMul", X[None], Y.T[None], Out((X @ Y.T)[None]), 0
    a, b, bias = BITS.char(), (BITS - 9).char(), BITS[0, :3]
    product, scale = a.float() @ b.float().T, ROW[:3] / 100
    yield "QuantMatmul", a, b.T, bias, 0.5, Out(((product + bias) / 2).half())
    yield "QuantMatmulV3", a, b, scale, None, None, False, True, Out((product * scale).half())
    expected = Out((product * scale * ROW[3:6, None]).half())
    yield "QuantMatmulV4", a.T, b.T, scale, None, ROW[3:6], None, True, False, expected
    expected = Out(torch.cat([X[:1] @ Y.T, X[1:] @ Z.T]))
    yield "GroupedMatmul", [X], [Y.T, Z.T], *[None] * 5, [1, 3], 3, [expected]
    expected = outs([X @ Y.T + ROW[:3], Z @ Z.T + ROW[5:]])
    yield "GroupedMatmul", [X, Z], [Y.T, Z.T], [ROW[:3], ROW[5:]], *[None] * 5, 0, expected
    expected = Out(F.conv2d(F.pad(IMAGE, [2, 1, 0, 1]), FILTER, ROW[:4], 2, groups=2))
    yield (
        "Convolution",
        IMAGE,
        FILTER,
        ROW[:4],
        [2, 2],
        [0, 1, 2, 1],
        [1, 1],
        False,
        None,
        2,
        expected,
        0,
    )
    expected = Out(F.conv_transpose2d(IMAGE, FILTER, None, 2, 1, 1))
    yield "Convolution", IMAGE, FILTER, None, [2, 2], [1, 1], [1, 1], True, [1, 1], 1, expected, 0
    upstream = IMAGE.flip(0)
    expected = outs(
        gradients(lambda *p: F.conv2d(*p, 1, 1, 1, 2), upstream, IMAGE, FILTER, ROW[:4])
    )
    settings = [1, 1], [1, 1], [1, 1], False, [0, 0], 2, [True] * 3, 0
    yield "ConvolutionBackward", upstream, IMAGE, FILTER, [4], *settings, *expected


def attention_cases():
    query, key, value = (rand(1, 2, 5, 16, seed=seed).half() for seed in range(3))
    hidden = torch.ones(5, 5, dtype=torch.bool).triu(1)

    def attend(*tensors):
        return F.scaled_dot_product_attention(
            *(t.float() for t in tensors), is_causal=True, scale=0.2
        ).half()

    def as_bsh(tensor):
        return tensor.transpose(1, 2).flatten(2)

    inputs, expected = (
        [as_bsh(t) for t in (query, key, value)],
        Out(as_bsh(attend(query, key, value))),
    )
    scores = (query.float() @ key.float().mT * 0.2).masked_fill(hidden, -torch.inf)
    top = scores.amax(-1, True)
    statistics = outs(t.expand(1, 2, 5, 8) for t in (top, (scores - top).exp().sum(-1, True)))
    settings = 0.2, 1.0, 9, 9, 2, "BSH", 0, 0
    yield (
        "FlashAttentionScore",
        *inputs,
        None,
        None,
        None,
        hidden,
        None,
        *settings,
        *statistics,
        None,
        expected,
    )
    found = outs(map(as_bsh, gradients(attend, query, query, key, value)))
    yield (
        "FlashAttentionScoreGrad",
        *inputs,
        inputs[0],
        *[None] * 3,
        hidden,
        *[None] * 5,
        *settings,
        *found,
        None,
    )
    for mode in (0, 3):
        cache = [inputs[1]], [inputs[2]], None, hidden, *[None] * 12
        yield (
            "FusedInferAttentionScore",
            inputs[0],
            *cache,
            2,
            0.2,
            9,
            9,
            "BSH",
            0,
            mode,
            0,
            0,
            0,
            False,
            expected,
            None,
        )


def image_cases():
    for n, image, ending in ((2, IMAGE, "WithIndices"), (3, VOLUME, "WithArgmax")):
        window, size, cube = ([3] * n, [2] * n, [1] * n), [3] * n, [0] * (n == 2)
        for name, function, forward, backward in (
            (f"MaxPool{n}d{ending}", "max_pool", (*window, [1] * n, True), None),
            (f"AdaptiveMaxPool{n}d", "adaptive_max_pool", (size,), ()),
        ):
            pool = getattr(F, f"{function}{n}d_with_indices")
            pooled, places = pool(image, *forward)
            places = places.int() if n == 3 else places
            yield name, image, *forward, Out(pooled), Out(places)
            found = outs(gradients(lambda x, f=pool, a=forward: f(x, *a)[0], pooled, image))
            yield (
                f"{name}Backward",
                pooled,
                image,
                places,
                *(forward if backward is None else ()),
                *found,
            )
        for name, function, own, forward, backward in (
            ("AvgPool", "avg_pool", (*window, False, False), (0, *cube), True),
            ("AdaptiveAvgPool", "adaptive_avg_pool", (size,), (), False),
        ):
            pool = getattr(F, f"{function}{n}d")
            pooled = pool(image, *own)
            yield f"{name}{n}d", image, *own, *forward, Out(pooled)
            found = outs(gradients(lambda x, f=pool, a=own: f(x, *a), pooled, image))
            yield (
                f"{name}{n}dBackward",
                pooled,
                image,
                *((*own, *forward) if backward else ()),
                *found,
            )
        grid = rand(len(image), *size, n) / 2
        expected = Out(F.grid_sample(image, grid, "bilinear", "border", True))
        yield f"GridSampler{n}D", image, grid, 0, 1, True, expected
    yield "UpsampleNearest2d", IMAGE, [9, 12], Out(F.interpolate(IMAGE, [9, 12]))
    expected = Out(F.interpolate(IMAGE, [9, 12], mode="bilinear"))
    yield "UpsampleBilinear2d", IMAGE, [9, 12], False, 0.0, 0.0, expected


GROUPS = [group for name, group in dict(globals()).items() if name.endswith("_cases")]


@pytest.mark.parametrize("cases", GROUPS)
def test_the_other_functions(device, cases):
    for case in cases():
        assert check(*case), case[0]
    assert device.trace.hazards == []


def test_every_parameter_is_used_or_marked_as_unused():
    for function in functions().values():
        adapter = ADAPTERS.get(function.name) or ADAPTERS.get(function.op) or (lambda: None)
        inputs, outputs, _ = HOST_VALUES.get(function.op, ((), (), None))
        own = find_op(function.op).signature.parameters
        used = {UNUSED, *own, *inspect.signature(adapter).parameters, *inputs, *outputs}
        assert {parameter.key for parameter in function.parameters} <= used, function.name


# Forms that PyTorch needs and the vendor's C library lacks; ReshapeAndCache is ATB's.
NOT_IN_C = """
InplaceAbs InplaceBitwiseNot InplaceClamp InplaceClampMin InplaceClampTensor InplaceGelu
InplaceIsInf InplaceIsNan InplaceIsNegInf InplaceIsPosInf InplaceLogicalXor InplaceMaximum
InplaceMinimum InplacePowScalarTensor InplaceRsub InplaceRsubs InplaceSign InplaceSilu
InplaceSoftplus IsNan MaskedFillScalar MaskedFillTensor ReshapeAndCache
"""


def test_every_aclnn_op_has_a_c_function_unless_the_vendor_offers_none():
    offered = {name for function in functions().values() for name in (function.name, function.op)}
    missing = {name for name in all_ops() if name.startswith("aclnn")} - offered
    assert missing == {f"aclnn{name}" for name in NOT_IN_C.split()}


def test_an_op_s_own_declaration_can_give_its_c_function():
    for name in ("aclnnAdds", "aclnnCat", "aclnnCast", "aclnnPermute", "aclnnInplaceFillScalar"):
        assert signatures._declared(find_op(name)) == functions()[name].parameters


def test_values_from_the_host_are_labelled(device):
    check("Cumsum", X, 1, FLOAT, Out(X.cumsum(1)))
    check("Neg", X, Out(-X))
    assert [call.values for call in device.trace.calls] == ["host", "schedule"]
    assert "PyTorch" in device.trace.calls[0].notes[-1]


def test_a_call_without_values_is_refused_unless_only_timed(device, monkeypatch):
    monkeypatch.setattr(host_values, "find_spec", lambda _: None)
    routing = {"expertIds": PICKS.int(), "epWorldSize": 2}
    for call, cause in (
        (named("MoeDistributeDispatchV2", x=X.half(), **routing), "not its values"),
        (named("MoeDistributeCombineV2", xOut=X.half(), **routing), "not its values"),
        (("Gcd", BITS, BITS, BITS), "need PyTorch"),
    ):
        assert first_phase(*call)[2] == 161002
        assert cause in acl.aclGetRecentErrMsg()
        with npusim.Device(timing_only=True) as timed:
            check(*call)
        assert timed.trace.total_us > 0


@pytest.mark.parametrize(
    ("call", "status", "cause"),
    [
        (("Topk", X, 2, 1, True, True, X[:, :3], PICKS), 161002, "must have [3, 2]"),
        (("DivMod", X, Y, 3, Z), 161002, "mode is 3"),
        (("Clamp", X, None, None, Z), 161001, "both bounds"),
        (("Permute", X, None, Z), 161001, "dims is null"),
        (("DequantSwigluQuant", X, *[None] * 6, True, "static", Y, Z), 161002, "is dynamic"),
    ],
)
def test_what_phase_one_refuses(device, call, status, cause):
    assert first_phase(*call)[2] == status
    assert cause in acl.aclGetRecentErrMsg()


def test_an_index_out_of_range_is_a_status_of_phase_two(device):
    update = "ScatterNdUpdate", X, PICKS[1, :, None], Y
    for call in (("Gather", X, 1, PICKS + 9, Y[:, :3]), ("Embedding", X, PICKS[1], Y), update):
        size, executor, *_ = first_phase(*call)
        assert acl.aclnnGather(acl.aclrtMalloc(size + 1)[0], size, executor, None) > 0
