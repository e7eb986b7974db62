import json

import numpy as np
import pytest
import torch

import npusim
from npusim.base.errors import RefusedError
from npusim.frontends import atb, pytorch
from npusim.frontends.acl import enum_values as constants

pytestmark = pytest.mark.filterwarnings("ignore::npusim.base.errors.NpusimWarning")
Param, Type = atb.ElewiseParam, atb.ElewiseParam.ElewiseType
TEXTS = {
    "create": "Failed to create operation",
    "infer_shape": "call operation_->InferShape fail",
    "setup": "call operation_->Setup fail",
}


@pytest.fixture
def npu():
    pytorch.activate()
    with npusim.Device("a2") as device:
        yield device


def test_parameters_have_the_vendors_defaults_and_text():
    param = Param()
    assert repr(param) == (
        'ElewiseParam: {"elewiseType":0,"mulsParam":{"varAttr":0.0},"outTensorType":-1,'
        '"quantParam":{"asymmetric":false,"inputOffset":0,"inputScale":1.0}}'
    )
    param.muls_param.var_attr = 0.1
    assert param.muls_param.var_attr == float(np.float32(0.1))
    assert Param().muls_param.var_attr == 0
    assert (atb.ACL_BF16, Type.ELEWISE_TANH, len(Type)) == (27, 20, 21)
    for name, member in atb.AclDataType.__members__.items():
        assert member == getattr(constants, name)
    for wrong in (lambda: Param(elewise_type=8), lambda: Param.QuantParam(input_offset=2**31)):
        with pytest.raises(TypeError, match="takes"):
            wrong()
    with pytest.raises(AttributeError, match="Did you mean 'elewise_type'"):
        param.elewiseType = Type.ELEWISE_ADD


def test_an_operation_copies_its_parameters_and_takes_arrays(npu):
    param = Param(Type.ELEWISE_MULS, Param.QuantParam(), Param.MulsParam(3))
    operation = atb.Operation(param)
    param.muls_param.var_attr = 5
    assert repr(operation) == "op name: ElewiseOperation, input_num: 1, output_num: 1"
    assert [y.tolist() for y in operation.forward([np.float32([1, 2])])] == [[3, 6]]
    with npusim.Device(timing_only=True):
        assert operation.forward([np.float32([1, 2])]) == [None]


def test_forward_on_npu_tensors(npu):
    x = torch.arange(12, dtype=torch.float16).reshape(3, 4)
    (y,) = atb.Operation(Param(Type.ELEWISE_SUB)).forward([x.npu().T[1:], x[:, 0].npu()])
    assert npu.trace.calls[-1].source.startswith(__file__)
    assert y.device.type == "npu"
    assert torch.equal(y.cpu(), x.T[1:] - x[:, 0])
    inputs = [x.npu(), torch.full((4,), 0.5).half().npu(), torch.tensor([])]
    (y,) = atb.Operation(Param(Type.ELEWISE_QUANT_PER_CHANNEL)).forward(inputs)
    assert torch.equal(y.cpu(), (2 * x).to(torch.int8))


def test_refusals_are_plain_runtime_errors_with_the_cause(npu):
    add, x = atb.Operation(Param(Type.ELEWISE_ADD)), torch.ones(2).npu()
    for action, text in [
        (lambda: atb.Operation(Param()), "^Failed to create operation: .*ELEWISE_UNDEFINED"),
        (lambda: add.forward([x]), "InferShape fail: ELEWISE_ADD takes 2 inputs, not 1"),
        (lambda: add.forward([]), "takes 2 inputs, not 0"),
        (lambda: add.forward([x, x.half()]), r"InferShape fail: .* not \(float32, float16\)"),
        (lambda: add.forward([x.view(2, *[1] * 8)]), "^tensor dimNum 9 is invalid"),
        (lambda: add.forward([x, torch.ones(2)]), r"move it with \.npu\(\)"),
    ]:
        with pytest.raises(RuntimeError, match=text) as refusal:
            action()
        assert refusal.type is RuntimeError
    with pytest.raises(TypeError, match="one list"):
        add.forward(x)


def vendor_cases(shared, soc):
    """All but what Python cannot express: other formats, and reserved bytes."""
    for line in (shared / "reference" / "api-cases.jsonl").read_text().splitlines():
        case = json.loads(line)
        if (
            case["api"] == "torch_atb.Elewise"
            and soc in (case["soc"] or ["A2"])
            and soc not in case.get("contradicts_source_on", ())
            and not case["params"].get("nonzero_reserved_bytes")
            and not any("format" in tensor for tensor in case["inputs"])
        ):
            yield case


def forward(case):
    given = case["params"]
    kind = given["elewise_type"]
    quant = {k: given[k] for k in ("input_scale", "asymmetric", "input_offset") if k in given}
    param = Param(
        Type[kind] if isinstance(kind, str) else Type(kind),
        Param.QuantParam(**quant),
        Param.MulsParam(given.get("var_attr", 0.0)),
        atb.AclDataType(getattr(constants, given.get("out_tensor_type", "ACL_DT_UNDEFINED"))),
    )
    inputs = [
        torch.empty(t["shape"], dtype=getattr(torch, t["dtype"]), device="npu")
        for t in case["inputs"]
    ]
    return atb.Operation(param).forward(inputs)


def disagreement(case):
    """What we do, if the vendor's library does otherwise."""
    given = case["params"]
    try:
        outputs = forward(case)
    except RuntimeError as error:
        text = str(error)
        if given.get("out_tensor_type") == "ACL_HIFLOAT8":
            return None if "does not model" in text else text
        if given.get("asymmetric") and given["elewise_type"] == "ELEWISE_DYNAMIC_QUANT":
            (x,) = case["inputs"]
            return None if len(x["shape"]) == 1 or x["dtype"] == "int8" else text
        alike = case["expect"] != "ok" and text.startswith(TEXTS[case["stage"]])
        return None if alike and text.endswith(f"(status {case['code']})") else text
    if case["expect"] != "ok" and len(outputs) != 3:
        return "accepted"
    layouts = [(list(y.shape), str(y.dtype).removeprefix("torch.")) for y in outputs]
    declared = [(y["shape"], y["dtype"]) for y in case["outputs"] or ()]
    return None if layouts == declared or not declared else layouts


@pytest.mark.parametrize(("soc", "least"), [("A2", 650), ("A3", 280), ("950", 70)])
def test_the_vendors_cases(shared, soc, least):
    pytorch.activate()
    cases = [case for case in vendor_cases(shared, soc) if not case.get("needs_declared_outputs")]
    with npusim.Device(soc, timing_only=True):
        wrong = [(case, found) for case in cases if (found := disagreement(case))]
    assert wrong == []
    assert len(cases) >= least


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_the_vendors_cases_of_a_wrong_declared_output(shared, soc):
    cases = [case for case in vendor_cases(shared, soc) if case.get("needs_declared_outputs")]
    cases = [case for case in cases if case["code"] == 13 and "format" not in case["outputs"][0]]
    assert cases
    for case in cases:
        device, given = npusim.Device(soc, timing_only=True), dict(case["params"])
        name = given.pop("elewise_type")
        settings = given if name == "ELEWISE_CAST" else {}
        *inputs, out = (
            device.empty(t["shape"], t["dtype"]) for t in case["inputs"] + case["outputs"]
        )
        with pytest.raises(RefusedError, match="setup, status 13"):
            device.call(name, *inputs, out=out, **settings)
