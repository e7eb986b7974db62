"""A kernel takes one time, whether a workload, PyTorch or a profile's row launches it."""

import csv
import json

import numpy as np
import pytest
import torch

import npusim
from npusim.frontends.profile import estimate_rows, read_profile
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.workload import load_workload, run_workload
from npusim.kernels.spec import all_kernels
from tests.kernels.cases import CASES, HEADER, cells

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PRODUCTS = {name: npusim.load_product(name) for name in ("a2", "950")}
# No op launches these, so only a profile can name them.
_PROFILE_ONLY = """
    AddRmsNormDynamicMxQuant AscendAntiQuantV2 AscendQuantV2 CrossEntropyLoss DynamicMxQuant
    AutomaticBufferFusionOp ForeachNorm MaskedScale MoeGatingTopKSoftmax
    ApplyRotaryPosEmb DropOutDoMask GatherNd IndexPut LayerNormGradV3 MlaProlog
    ScatterNdUpdate ScatterUpdate Selu Split SplitV TransposeBatchMatMul Unpack
    WeightQuantBatchMatmulV2 ForeachAddcdivList ForeachAddcmulList ForeachCopy ForeachCos ForeachErf
    ForeachExpm1 ForeachLog1p ForeachPowList ForeachPowScalar ForeachPowScalarList ForeachRound
    ForeachRsqrt ForeachSigmoid ForeachSign ForeachSin ForeachTanh ForeachZero
"""
_PROFILE_ONLY += """
    AiInfraAggregateHiddenGrad AiInfraManifoldConstrainedHyperConnectionPostGrad FlashAttention
    GroupedMatmulSwigluQuant InterleaveRope LightningIndexer MemSet SparseFlashAttention
"""
# These come among other kernels or from profiles, and test_index_kernels.py has their cases.
_INDEXING = """
    EmbeddingDenseGrad InplaceIndexAdd InplaceIndexAddWithSorted InplaceScatterAdd ScatterElements
    ScatterElementsV2 UnsortedSegmentSum MoeFinalizeRoutingV2 MoeInitRouting MoeReRouting
    MoeTokenPermute MoeTokenUnpermute KvRmsNormRopeCache ReshapeAndCacheNdKernel ScatterPaKvCache
    split_qkv_rmsnorm_rope_kernel
"""
# These are no kernels of the vendor's, so no profile lists them.
_NOT_LISTED = "Generic MemcpyHostToDevice MemcpyDeviceToHost MemcpyDeviceToDevice Memset"


def timed(calls):
    kernels = [kernel for call in calls for kernel in call.kernels]
    assert {call.basis for call in calls} == {"modelled"}, [call.notes for call in calls]
    return {kernel.name for kernel in kernels}, sum(kernel.duration_us for kernel in kernels)


def by_workload(case, product, folder):
    tensors = {}

    def declare(t):
        name = f"t{len(tensors)}"
        tensors[name] = {"shape": t.shape, "dtype": t.dtype}
        tensors[name] |= {"strides": t.strides} if t.strides else {}
        return name

    step = {"op": case.op} | case.resolved(declare)
    if "out" in step:
        step["outputs"] = [step.pop("out")]
    path = folder / "workload.yaml"
    path.write_text(json.dumps({"tensors": tensors, "ops": [step]}))
    device = npusim.Device(product, timing_only=True)
    run_workload(load_workload(path), device)
    return timed(device.trace.calls)


def by_pytorch(case, product, folder):
    def make(t):
        where = {"dtype": getattr(torch, t.dtype), "device": "npu"}
        if t.strides:
            return torch.empty_strided(t.shape, t.strides, **where)
        return torch.empty(t.shape, **where)

    with npusim.Device(product, timing_only=True) as device:
        result, start = case.in_torch(*case.resolved(make).values()), 0
        if callable(result):
            device.evict_all()
            start = len(device.trace.calls)
            result()
    # PyTorch makes attention's causal mask in calls of its own.
    start += 2 * (case.op == "aclnnFlashAttentionScore" and "causal" in case.arguments)
    return timed(device.trace.calls[start:])


def by_profile(case, product, folder):
    path = folder / "kernel_details.csv"
    with path.open("w", newline="") as file:
        line = cells(case.op, case.kernel, *case.operands(), case.attrs)
        csv.writer(file).writerows([HEADER, line])
    (estimate,) = estimate_rows(read_profile(path), product)
    return timed([estimate.call])


@pytest.mark.parametrize(
    ("case", "product"),
    [
        pytest.param(case, product, id=f"{case.kernel}-{case.op}-{product}")
        for case in CASES
        for product in case.products
    ],
)
def test_every_way_to_a_kernel_gives_one_time(case, product, tmp_path):
    ways = [by_workload] + [by_profile] * case.in_profile + [by_pytorch] * bool(case.in_torch)
    found = {way.__name__: way(case, PRODUCTS[product], tmp_path) for way in ways}
    expected = {case.kernel}, pytest.approx(found["by_workload"][1], rel=1e-9)
    assert found == dict.fromkeys(found, expected), str(found)


def test_every_kernel_has_a_case():
    names = {kernel.name for kernel in all_kernels().values()}
    # An op that is given its scalar in a tensor launches the kernel that ends in "Scalar".
    excused = {name for name in names if name.endswith("ScalarAndTensor")}
    excused.update(_INDEXING.split())
    # test_collectives.py has the cases of these.
    excused.update(k.name for k in all_kernels().values() if k.kernel_class == "collective")
    excused |= {*_PROFILE_ONLY.split(), *_NOT_LISTED.split()}
    assert names - {case.kernel for case in CASES} == excused


Flat = pl.Tensor[[1, 8192], pl.DT_FP16]


def add_tiles(x, y, z):
    kind = pl.TileType(shape=[1, 8192], dtype=pl.DT_FP16)
    xs = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0])
    ys = pl.make_tile_group(type=kind, addrs=16384, mutex_ids=[1])
    with pl.section_vector():
        a, b = xs.next(), ys.next()
        pl.load(a, x, [0, 0])
        pl.load(b, y, [0, 0])
        pl.add(a, a, b)
        pl.store(z, a, [0, 0])


@pl.jit()
def my_add(x: Flat, y: Flat, z: Flat):
    add_tiles(x, y, z)


@pl.jit()
def GatherElements(x: Flat, y: Flat, z: Flat):
    add_tiles(x, y, z)


def test_the_name_of_a_users_kernel_does_not_change_its_time():
    runs = []
    for function in (my_add, GatherElements):
        with npusim.Device("950", timing_only=True) as device:
            function(*(np.empty((1, 8192), np.float16) for _ in range(3)))
        runs += [k for call in device.trace.calls for k in call.kernels if "Memcpy" not in k.name]
    assert [run.name for run in runs] == ["my_add", "GatherElements"]
    assert runs[0].duration_us == runs[1].duration_us
