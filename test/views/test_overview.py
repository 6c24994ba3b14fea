import random

import pytest
from builder import LOADER, TraceBuilder, random_training

from torch_tb_profiler.analysis.core.roles import breakdown


def roles_of(routes, **params):
    return {role["name"]: role["value"] for role in routes.get("overview", **params)["performance"][0]["children"]}


def test_each_instant_goes_to_the_first_active_role(serve):
    trace = TraceBuilder()
    trace.step(1, 0, 100)
    trace.annotation(LOADER, 0, 20)
    trace.op("aten::mm", 20, 40)
    trace.kernel("gemm", 30, 60, trace.launch(25, 35))
    trace.copy(55, 65, 36)
    trace.nccl("all_reduce", 41, 50, 80)
    trace.kernel("Memset (Device)", 78, 82, 45, category="gpu_memset")

    assert roles_of(serve(trace)) == {
        "Kernel": 30,
        "Memcpy": 5,
        "Memset": 4,
        "Communication": 13,
        "Runtime": 5,
        "DataLoader": 20,
        "CPU Exec": 5,
        "Other": 18,
    }


def test_next_batch_is_data_loading_and_a_cpu_trace_has_no_gpu_roles(serve):
    trace = TraceBuilder()
    trace.step(1, 0, 100)
    trace.annotation("## next_batch ##", 0, 70)
    trace.op("aten::stack", 10, 20)
    trace.op("aten::mm", 70, 90)

    assert roles_of(serve(trace)) == {"DataLoader": 70, "CPU Exec": 20, "Other": 10}


def test_the_median_and_spread_stand_beside_the_mean_of_the_selected_steps(serve):
    trace = TraceBuilder()
    for number, (start, end) in enumerate([(0, 10), (10, 20), (20, 90), (90, 120)]):
        trace.step(number, start, end)
    routes = serve(trace)

    everything = routes.get("overview")["step_time"]
    assert [everything[key] for key in ("mean_us", "median_us", "min_us", "max_us")] == [30, 20, 10, 70]
    assert routes.get("overview", first_step=2, last_step=3)["step_time"]["std_us"] == 20


def test_the_gpu_summary(serve):
    trace = TraceBuilder()
    trace.step(1, 0, 100)
    trace.kernel("sm80_xmma_gemm", 10, 40, 1, args={"blocks per SM": 4, "est. achieved occupancy %": 20})
    trace.kernel("relu", 50, 60, 3, args={"blocks per SM": 0.5, "est. achieved occupancy %": 60})

    assert serve(trace).get("overview")["gpus"] == [
        {
            "id": 0,
            "name": "NVIDIA A100-SXM4-40GB",
            "memory_bytes": 40 * 2**30,
            "compute_capability": "8.0",
            "utilization_percent": 40,
            "sm_efficiency_percent": 35,
            "occupancy_percent": 30,
            "tensor_core_percent": 75,
        }
    ]


@pytest.mark.parametrize("seed", range(30))
def test_the_roles_sum_to_the_step(seed):
    parts = breakdown(random_training(random.Random(seed)).scope())

    assert all((time_ns >= 0).all() for time_ns in parts.role_ns.values())
    assert sum(parts.role_ns.values()).tolist() == parts.step_ns.tolist()
