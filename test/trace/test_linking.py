"""Kernels find their own operators, also where clocks jitter or several ranks share a file."""

import pytest
from builder import TraceBuilder

from torch_tb_profiler.trace.meanings import CopyDirection, HostMemory


def operators_of_kernels(trace):
    return {
        trace.names[kernel]: trace.names[trace.host.name[operator]]
        for kernel, operator in zip(trace.device.name, trace.device.operator, strict=True)
    }


@pytest.mark.parametrize(("late_us", "operator"), [(2, "aten::addmm"), (500, "aten::linear")])
def test_a_launch_just_outside_its_operator_follows_its_external_id(late_us, operator):
    trace = TraceBuilder()
    trace.op("aten::linear", 0, 1000, args={"External id": 50})
    trace.op("aten::addmm", 10, 20, args={"External id": 51})
    trace.kernel("gemm", 900, 950, 20 + late_us, args={"External id": 51})
    assert operators_of_kernels(trace.trace()) == {"gemm": operator}


def merged(external_ids):
    """Two processes whose launches have the same correlation id."""
    trace = TraceBuilder()
    for rank, (name, external_id) in enumerate(zip(["mm", "softmax"], external_ids, strict=True)):
        ids = {"External id": external_id, "correlation": 7}
        trace.span("cpu_op", f"aten::{name}", 0, 10, pid=100 + rank, args={"External id": external_id})
        trace.span("cuda_runtime", "cudaLaunchKernel", 1, 2, pid=100 + rank, args=ids)
        trace.span("kernel", name, 20, 30, tid=7, pid=rank, args=ids | {"device": rank, "stream": 7})
    return trace.trace()


def test_each_rank_of_a_merged_file_keeps_its_kernels():
    trace = merged([1, 2])
    assert operators_of_kernels(trace) == {"mm": "aten::mm", "softmax": "aten::softmax"}
    assert trace.notes == {"MERGED_RANKS": 2}


def test_a_merged_file_that_cannot_be_told_apart_is_a_warning():
    assert merged([1, 1]).notes["AMBIGUOUS_LAUNCH"] == 2


def test_two_recordings_in_one_file_link_by_time():
    trace = TraceBuilder()
    for name, at in (("mm", 0), ("softmax", 50_000)):
        trace.op(f"aten::{name}", at, at + 10)
        launch = trace.span("cuda_runtime", "cudaLaunchKernel", at + 1, at + 2, args={"correlation": 7})
        trace.kernel(name, at + 20, at + 30, launch)
    assert operators_of_kernels(trace.trace()) == {"mm": "aten::mm", "softmax": "aten::softmax"}


@pytest.mark.parametrize(
    ("launch", "grid"), [("hipExtModuleLaunchKernel", (8, 2, 1)), ("hipLaunchKernel", (2048, 2, 1))]
)
def test_grids_are_in_blocks(launch, grid):
    trace = TraceBuilder()
    trace.kernel("gemm", 5, 9, trace.launch(0, 1, launch), args={"grid": [2048, 2, 1], "block": [256, 1, 1]})
    built = trace.trace()
    assert built.configs[built.device.config[0]].grid == grid


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Memcpy M2D (MEMORY(Unknown) -> DEVICE)", {}),
        ("Memcpy", {"copy kind": "HtoD", "src kind": "pageable", "dst kind": "device"}),
    ],
)
def test_other_profilers_uploads_count_as_cudas_do(name, args):
    trace = TraceBuilder()
    trace.kernel(name, 5, 9, 0, args=args, category="gpu_memcpy")
    device = trace.trace().device
    assert (device.direction[0], device.host_memory[0]) == (CopyDirection.HOST_TO_DEVICE, HostMemory.PAGEABLE)


def test_mtias_work_is_counted():
    trace = TraceBuilder()
    trace.span("mtia_ccp_events", "pe_exe", 0, 9, pid=9, args={"device": 9})
    trace.span("mtia_ccp_events", "event_wait", 9, 20, pid=9, args={"device": 9})
    assert trace.trace().device.duration().tolist() == [9000]
