"""The vendor's own unit and system tests, which assert a status."""

import json

import pytest

import npusim
from npusim import acl
from npusim.base.dtypes import dtype_of
from npusim.base.tensor import Scalar, Tensor
from npusim.frontends.acl.descriptors import DTYPES
from npusim.ops.dry_run import dry_run

CODES = {dtype.name: code for code, dtype in DTYPES.items()}


def number(spec):
    return spec["value"] if "value" in spec else spec["range"][1]


def descriptor(spec):
    if spec is None:
        return None
    if isinstance(spec, list):
        return acl.aclCreateTensorList([descriptor(item) for item in spec])
    code = CODES[spec["dtype"]]
    if "shape" not in spec:
        return acl.aclCreateScalar(number(spec), code)
    storage = spec.get("storage_shape", spec["shape"])
    size_bytes = Tensor.at(0, DTYPES[code], storage).size_bytes
    layout = getattr(acl, f"ACL_FORMAT_{spec.get('format', 'ND')}")
    address, _ = acl.aclrtMalloc(size_bytes)
    return acl.aclCreateTensor(
        spec["shape"], code, spec.get("strides"), spec.get("offset", 0), layout, storage, address
    )


def outputs(case, device):
    """Where a test leaves its outputs open, they are those that the op would make."""
    if case["outputs"] is not None:
        return case["outputs"]
    first = case["inputs"][0]
    if isinstance(first, list):
        return [first]
    x = Tensor.at(0, dtype_of(first["dtype"]), first["shape"])
    scalars = {k: Scalar(number(v), dtype_of(v["dtype"])) for k, v in case["params"].items()}
    try:
        out, _ = dry_run(device.product, case["api"], [x], scalars)
    except npusim.NpusimError:
        return [first]
    return [{"shape": out.shape, "dtype": out.dtype.name}]


def status_of(case, product):
    with npusim.Device(product, timing_only=True) as device:
        specs = [*case["inputs"], *case["params"].values(), *outputs(case, device)]
        size, executor, status = getattr(acl, case["api"] + "GetWorkspaceSize")(
            *map(descriptor, specs)
        )
        if status == 0:
            status = getattr(acl, case["api"])(acl.aclrtMalloc(size)[0], size, executor, None)
        return status, acl.aclGetRecentErrMsg()


@pytest.mark.parametrize("family", ["Add", "Pow", "Foreach"])
def test_statuses_match(shared, family):
    lines = (shared / "reference" / "api-cases.jsonl").read_text().splitlines()
    cases = [
        c
        for c in map(json.loads, lines)
        if c["api"].replace("Inplace", "").startswith(f"aclnn{family}")
    ]
    assert cases
    products = {name: npusim.load_product(name) for name in ("A2", "A3", "950")}
    wrong = []
    for case in cases:
        for name in sorted(set(case["soc"] or ["A2"]) - set(case.get("contradicts_source_on", []))):
            status, message = status_of(case, products[name])
            if status != case.get("code", 0):
                wrong.append(f"{case['api']} {case['case']} on {name}: {status}, {message}")
    assert not wrong, "\n".join(wrong)
