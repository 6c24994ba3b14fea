"""The replay, against a hand-computed step and against a simulated program that is run again."""

import json
import random

import pytest
from builder import TraceBuilder, random_training

import torch_tb_profiler as profiler
from torch_tb_profiler.cli.main import main
from torch_tb_profiler.errors import ProfilerError


@pytest.fixture
def load(tmp_path):
    paths = (tmp_path / f"{number}.json" for number in range(100))
    return lambda trace: profiler.load(trace.write(next(paths)))


def overlapping():
    """The host loads for 1 ms. A 4 ms product follows, then a 2 ms all-reduce beside a 3 ms one, and a sync."""
    trace = TraceBuilder()
    trace.step(0, 0, 8500)
    trace.annotation("load", 0, 999)
    trace.kernel("gemm_a", 1000, 5000, 999)
    trace.launch(1010, 1011, "cudaStreamWaitEvent")
    trace.nccl("all_reduce", 1020, 5000, 7000)
    trace.kernel("gemm_b", 5000, 8000, 1030)
    trace.launch(1040, 8000, "cudaDeviceSynchronize")
    trace.op("aten::item", 8000, 8500)
    return trace


@pytest.mark.parametrize(
    ("scales", "step_us"),
    [
        ({}, 8500),
        ({"kernel:nccl*": 0}, 8500),
        ({"kernel:nccl*": 2}, 9500),
        ({"kernel:gemm_b": 0}, 7500),
        ({"kernel:gemm*": 0.5}, 5500),
        ({"kernel:gemm*": 0.5, "host:load": 0, "host:aten::*": 2}, 5001),
    ],
)
def test_a_step_by_hand(load, scales, step_us):
    found = load(overlapping()).what_if(scales)
    assert (found.recorded_step_us, found.predicted_step_us, found.inferred_waits) == (8500, step_us, 1)


def test_hidden_communication_is_not_on_the_critical_path(load):
    path = load(overlapping()).table("critical-path")
    assert path.to_numpy().tolist() == [
        ["kernel", "gemm_a", 4000],
        ["kernel", "gemm_b", 3000],
        ["host", "load", 999],
        ["operator", "aten::item", 500],
        ["operator", "cudaLaunchKernel", 1],
    ]


def simulated(seed, kernel_factor=1, host_factor=1):
    """Operators launch onto one stream from the main thread and from autograd's. Some steps end in a sync."""
    rng, trace, now, free = random.Random(seed), TraceBuilder(), 0, 0
    for step in range(4):
        began = now
        for index in range(20):
            name, thread = ("aten::mm", 1) if index < 10 else ("autograd::engine::evaluate_function: Mm", 2)
            host_us, kernel_us = rng.randint(2, 40) * 4 * host_factor, rng.randint(1, 50) * 4 * kernel_factor
            trace.op(name, now, now + host_us, thread)
            start = max(free, now := now + host_us)
            trace.kernel("work", start, free := start + kernel_us, trace.launch(now - host_factor, now, tid=thread))
        if rng.random() < 0.5:
            trace.launch(now, now := max(now, free), "cudaStreamSynchronize")
        trace.step(step, began, now)
    return trace


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kernels", "host"), [(0.25, 1), (2, 1), (1, 0.5), (3, 3)])
def test_a_prediction_is_what_the_changed_program_takes(load, seed, kernels, host):
    predicted = load(simulated(seed)).what_if({"kernel:*": kernels, "host:*": host}).predicted_step_us
    assert predicted == pytest.approx(load(simulated(seed, kernels, host)).steps().total_us.mean(), abs=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_no_edit_gives_the_recording_and_faster_is_never_longer(load, seed):
    rng = random.Random(seed)
    trace = random_training(rng)
    trace.op("autograd::engine::evaluate_function: Mm", 0, 1, tid=2)
    trace.kernel("work", 5, 900, 0, stream=3)
    profile = load(trace)
    unchanged = profile.what_if({})
    assert unchanged.predicted_step_us == pytest.approx(unchanged.recorded_step_us, abs=0.01)
    assert profile.table("critical-path").time_us.sum() == pytest.approx(unchanged.recorded_step_us, abs=0.05)
    faster = profile.what_if({"kernel:*": rng.random(), "host:aten::*": rng.random()})
    assert faster.predicted_step_us <= unchanged.predicted_step_us + 0.01


def test_traces_of_the_cpu_or_the_device_alone(load):
    cpu, device = TraceBuilder(), TraceBuilder()
    cpu.step(0, 0, 1000)
    cpu.frame("train.py(3): save", 100, 700)
    device.kernel("gemm", 0, 600)
    device.kernel("relu", 610, 1000)
    assert load(cpu).what_if({"host:*save": 0.5}).predicted_step_us == 700
    assert load(device).what_if({"kernel:gemm": 0.5}).predicted_step_us == 700


def test_an_unexplained_delay_stays_and_is_reported(load):
    trace = TraceBuilder()
    trace.kernel("first", 1, 100, 0)
    trace.kernel("second", 900, 1000, 5)
    found = load(trace).what_if({"kernel:*": 0})
    assert found.predicted_step_us == 801
    assert "800 µs that nothing in the trace explains" in found.caveats[0]


def test_work_that_the_steps_did_not_launch_is_refused(load):
    trace = TraceBuilder()
    trace.step(0, 0, 1000)
    trace.kernel("gemm", 10, 900, trace.launch(1, 2, tid=9))
    assert load(trace).what_if({"kernel:*": 2}).predicted_step_us == 1790  # A thread that takes turns, as autograd's.
    trace.op("aten::mm", 0, 1000)
    with pytest.raises(ProfilerError, match="did not launch 100%"):
        load(trace).what_if({})


def test_the_command_line(tmp_path, capsys):
    command = ["what-if", str(overlapping().write(tmp_path / "trace.json"))]
    assert main([*command, "--scale", "kernel:gemm*=0.5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["predicted_step_us"] == 5500
    assert main([*command, "--scale", "kernel:gemm*=0.5"]) == 0
    assert "8.5 ms would take 5.5 ms (-35.3%)" in capsys.readouterr().out
    for scale in ("gemm=0.5", "kernel:gemm*", "kernel:gemm*=-1", "kernel:gemm*=nan", "kernel:conv=0", "host:save=0"):
        assert main([*command, "--scale", scale]) == 2
        assert scale.partition("=")[0] in capsys.readouterr().err


def test_a_hosts_head_start_is_no_gain(load):
    trace = TraceBuilder()
    for step in range(3):
        trace.step(step, 500 * step, 500 * (step + 1))
        trace.kernel("work", 1 + 1000 * step, 1001 + 1000 * step, 500 * step)
    last = load(trace).select(steps=2)
    assert last.what_if({"kernel:*": 0}).predicted_step_us == 500
    assert last.what_if({"host:*": 3}).predicted_step_us == 1500


def waiting_in(call, until_us=5000):
    trace = TraceBuilder()
    trace.step(0, 0, 9000)
    trace.kernel("awaited", 1, 5000, 0)
    trace.launch(10, until_us, call)
    return trace


@pytest.mark.parametrize(("call", "until_us", "step_us"), [("cudaFree", 5000, 4010), ("cudaMalloc", 7000, 9000)])
def test_any_call_that_returns_with_a_kernel_waits_for_it(load, call, until_us, step_us):
    assert load(waiting_in(call, until_us)).what_if({"kernel:*": 0}).predicted_step_us == step_us


@pytest.mark.parametrize(
    ("call", "end_us", "place"),
    [("cudaStreamSynchronize", 5010, {"stream": 8}), ("cudaDeviceSynchronize", 4000, {"device": 1})],
)
def test_a_sync_does_not_wait_for_a_bystander(load, call, end_us, place):
    trace = waiting_in(call)
    trace.kernel("bystander", 3, end_us, 2, **place)
    profile = load(trace)
    assert profile.what_if({"kernel:awaited": 2}).predicted_step_us == 13_999
    assert profile.what_if({"kernel:bystander": 1.5}).predicted_step_us == 9000
