import random

import pytest
from builder import TraceBuilder, random_training

from torch_tb_profiler.views.registry import PROFILE_TABLES

TIMES = ("calls", "host_self_duration", "host_total_duration", "device_self_duration", "device_total_duration")


def by_name(reply, *keys):
    return {row["name"]: [row[key] for key in keys] for row in reply["data"]}


@pytest.fixture
def linear(serve):
    trace = TraceBuilder()
    trace.frame("train.py(3): main", 0, 200)
    trace.annotation("forward", 1, 100)
    for index, (start, rows) in enumerate([(10, 8), (50, 16)]):
        trace.module(f"Linear_{index}", start - 2, start + 32)
        trace.frame("model.py(7): forward", start - 1, start + 31)
        trace.op("aten::linear", start, start + 30)
        trace.op("aten::mm", start + 5, start + 25, dims=[[rows, 100], [100, 50]])
        trace.kernel("sm80_xmma_gemm", start + 20, start + 20 + rows, trace.launch(start + 10, start + 14))
    return serve(trace)


def test_self_time_leaves_out_children_and_launches(linear):
    assert by_name(linear.get("operation/table"), *TIMES) == {
        "aten::mm": [2, 32, 40, 24, 24],
        "aten::linear": [2, 20, 60, 0, 24],
    }


def test_grouping_by_shape_and_by_annotation(linear):
    shapes = linear.get("operation/table", group_by="OperationAndInputShape")["data"]
    assert [(row["input_shape"], row["device_self_duration"]) for row in shapes[:2]] == [
        ("[[16, 100], [100, 50]]", 16),
        ("[[8, 100], [100, 50]]", 8),
    ]
    assert by_name(linear.get("operation/table", group_by="Annotation"), *TIMES)["forward"] == [1, 31, 99, 0, 24]


def test_layers_that_run_the_same_code_share_a_stack(linear):
    [row] = linear.get("operation/stack", op_name="aten::mm")["data"]
    assert (row["calls"], row["call_stack"]) == (2, "model.py(7): forward;train.py(3): main")


def test_flops_reach_the_callers_of_a_modelled_operator(linear):
    rate = 2 * (8 + 16) * 100 * 50 / 24e-6
    assert by_name(linear.get("operation/table"), "flops_per_s") == {"aten::mm": [rate], "aten::linear": [rate]}


def test_a_cpu_operator_has_flops_over_its_host_time(serve):
    trace = TraceBuilder()
    trace.op("aten::mm", 0, 10, dims=[[10, 20], [20, 30]])
    trace.op("aten::relu", 10, 20)
    assert by_name(serve(trace).get("operation/table"), "flops_per_s") == {"aten::mm": [1.2e9], "aten::relu": [None]}


def test_tables_are_searched_sorted_and_paged_on_the_server(linear):
    reply = linear.get("operation/table", search="ATEN", sort="name", order="asc", offset=1, limit=1)
    assert ([row["name"] for row in reply["data"]], reply["total_rows"]) == (["aten::mm"], 2)


def test_kernels_by_name_and_by_launch(serve):
    trace = TraceBuilder()
    trace.op("aten::add", 0, 10)
    trace.kernel("add", 10, 13, 1, args={"grid": [1, 1, 1], "block": [32, 1, 1]})
    trace.kernel("add", 20, 25, 3, args={"grid": [2, 1, 1], "block": [32, 1, 1]})
    trace.kernel("add", 30, 31)
    routes = serve(trace)

    assert routes.get("kernel/table", group_by="Kernel")["data"]["rows"][0][:7] == ["add", "No", 3, 9, 3, 5, 1]
    assert [row[1:3] for row in routes.get("kernel/table", group_by="KernelNameAndOpName")["data"]["rows"]] == [
        ["aten::add", "[2, 1, 1]"],
        ["aten::add", "[1, 1, 1]"],
        ["CallTreeRoot", ""],
    ]


@pytest.mark.parametrize("seed", range(30))
def test_each_kernel_counts_once(seed):
    trace = random_training(random.Random(seed))
    durations = [event["dur"] for event in trace.events if event["cat"] == "kernel"]

    for name in ("kernels", "kernels-by-launch"):
        table = PROFILE_TABLES[name].export(trace.scope())
        assert table.numbers("calls").sum() == len(durations)
        assert table.numbers("total_us").sum() == pytest.approx(sum(durations))
