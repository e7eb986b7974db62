import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

from npusim import load_product, load_trace
from npusim.base.errors import InputError
from npusim.planning.jobs import is_job, job_plan, load_job

ROOT = Path(__file__).parents[2]
PROFILE = """Name,Type,Duration(us),Input Shapes,Input Data Types,Output Shapes,Output Data Types
a,Add,9,"4096;4096",FLOAT;FLOAT,4096,FLOAT
b,hcom_allReduce_,1000,,,,
"""


def test_jobs_are_told_from_models(tmp_path):
    for name in ("config.json", "config"):
        (tmp_path / name).write_text('{"model_type": "llama"}')
    assert not any(map(is_job, [tmp_path, tmp_path / "config.json", tmp_path / "config", "gpt2"]))
    assert is_job("missing.yaml")
    with pytest.raises(InputError, match="not a workload"):
        load_job(tmp_path / "config.json")


def test_a_trace_and_its_workload_take_one_time_under_any_name(tmp_path):
    trace = shutil.copy(ROOT / "traces/matmul-v1.trace", tmp_path / "run.json")
    workload = shutil.copy(ROOT / "configs/workloads/matmul.yaml", tmp_path / "job")
    for path in (trace, workload):
        assert is_job(path)
        timing = load_job(path).time_on(load_product("950"))
        assert timing.total_us == pytest.approx(load_trace(trace).on("950").total_us)


def test_a_gzipped_profile_in_a_folder_keeps_carried_time_apart(tmp_path):
    (tmp_path / "kernel_details.csv.gz").write_bytes(gzip.compress(PROFILE.encode()))
    assert is_job(tmp_path)
    timing = load_job(tmp_path).time_on(load_product("a2"))
    assert timing.carried_us == 1000 < timing.total_us
    assert timing.basis_share["carried"] == pytest.approx(1000 / timing.total_us)


def test_the_digest_follows_a_shape_in_another_file(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("tensors: {x: {file: x.npy}}\nops: [{op: aclnnAdd, inputs: [x, x]}]")
    digests = []
    for length in (8, 8, 16):
        np.save(tmp_path / "x.npy", np.zeros(length, np.float32))
        digests.append(load_job(path).digest)
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(("name", "cards", "chips"), [("a2", 5, 5), ("a3", 3, 6)])
def test_work_for_two_and_a_half_chips_at_half_utilisation(name, cards, chips):
    job, product = load_job(ROOT / "configs/workloads/matmul.yaml"), load_product(name)
    plan = job_plan(job, product, 2.5e6 / job.time_on(product).total_us, 0.5)
    assert (plan["cards"], plan["chips"]) == (cards, chips)
    assert plan["utilisation"] == pytest.approx(2.5 / chips)
    for rate_per_s, utilisation in [(0, 0.5), (float("nan"), 0.5), (1, 0), (1, 70)]:
        with pytest.raises(InputError):
            job_plan(job, product, rate_per_s, utilisation)
