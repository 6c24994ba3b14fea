import json
import random

import pytest
from builder import A100, LOADER, TraceBuilder, random_training

from torch_tb_profiler.analysis.gpu.busy import busy
from torch_tb_profiler.analysis.gpu.flops import work_of
from torch_tb_profiler.analysis.gpu.idle import idle, idle_places
from torch_tb_profiler.analysis.gpu.peaks import peaks_of
from torch_tb_profiler.analysis.host.places import Place
from torch_tb_profiler.trace.inputs import Inputs
from torch_tb_profiler.trace.vocabulary.operators import SIGNATURES


def test_time_and_families(serve):
    trace = TraceBuilder()
    trace.step(1, 0, 200)
    trace.kernel("ampere_sgemm_128x64", 10, 50, 1)
    trace.nccl("all_reduce", 2, 40, 80)
    trace.copy(70, 90, 6)
    trace.kernel("triton_poi_fused_add", 100, 110, 8)

    reply = serve(trace).get("gpu/time")

    parts = {"compute_us": 50, "exposed_communication_us": 30, "exposed_copy_us": 10}
    assert reply["total"] == parts | {"idle_us": 110, "total_us": 200}
    assert reply["steps"] == [parts | {"idle_us": 110, "step": "1"}]
    assert {family["name"]: family["time_us"] for family in reply["families"]} == {
        "GEMM": 40,
        "Communication": 40,
        "Triton": 10,
    }


@pytest.mark.parametrize(
    ("grid", "block", "registers", "shared_bytes", "expected"),
    [
        (10_800, 256, 32, 0, (100, 100, "", 12.5)),
        (10_800, 256, 128, 0, (25, 25, "registers", 50)),
        (10_800, 128, 32, 100_000, (6.25, 6.25, "shared memory", 100)),
        (10_800, 32, 32, 0, (50, 50, "block size", 3.12)),
        (216, 256, 32, 0, (100, 25, "grid", 0.25)),
    ],
)
def test_occupancy_and_its_limiter(serve, grid, block, registers, shared_bytes, expected):
    trace = TraceBuilder()
    launch = {
        "grid": [grid, 1, 1],
        "block": [block, 1, 1],
        "registers per thread": registers,
        "shared memory": shared_bytes,
    }
    is_false_zero = shared_bytes > 48 * 1024
    trace.kernel("kernel", 1, 2, 0, args=launch | {"est. achieved occupancy %": 0 if is_false_zero else expected[1]})

    [row] = serve(trace).get("gpu/occupancy")["data"]

    assert (row["theoretical_percent"], row["achieved_percent"], row["limiter"], row["waves"]) == expected
    assert row["is_corrected"] == is_false_zero


@pytest.fixture
def stalling(serve):
    trace = TraceBuilder()
    trace.step(1, 0, 2000)
    trace.frame("train.py(1): main", 0, 2000)
    trace.annotation(LOADER, 0, 100)
    trace.op("aten::mm", 100, 130)
    trace.kernel("first", 130, 200, 110)
    trace.kernel("second", 203, 300, 120)
    # The host waits for 50 us of work, so it answers for the idle time until 355.
    trace.frame("train.py(9): log", 240, 500)
    trace.annotation("logging", 245, 495)
    trace.op("aten::item", 249, 306)
    trace.launch(250, 305, "cudaStreamSynchronize")
    trace.launch(500, 540, "cudaMalloc")
    trace.op("aten::sort", 540, 840)
    trace.annotation("compile_inner (dynamo_timed)", 840, 1840)
    trace.kernel("third", 1900, 2000, trace.launch(1890, 1900))
    return serve(trace)


def test_idle_time_by_cause(stalling):
    assert {cause["name"]: cause["time_us"] for cause in stalling.get("gpu/idle")["causes"]} == {
        "Data loading": 100,
        "Launch overhead": 40,
        "Queued work": 3,
        "Sync": 55,
        "Python": 195,
        "Allocator": 40,
        "CPU operators": 300,
        "Compilation": 1000,
    }


def test_idle_time_by_line_and_annotation(stalling):
    def rows(by):
        return {
            row["name"]: (row["idle_us"], row["main_cause"]) for row in stalling.get("gpu/idle/places", by=by)["data"]
        }

    assert rows("source_line") == {"train.py(1): main": (1533, "Compilation"), "train.py(9): log": (200, "Python")}
    assert rows("annotation")["logging"] == (195, "Python")


def test_a_sync_with_its_line_and_the_idle_time_after_it(stalling):
    [row] = stalling.get("gpu/syncs")["data"]
    assert list(row.values())[:-1] == ["aten::item", "cudaStreamSynchronize", "train.py(9): log", "logging", 1, 55, 55]


def test_launches_and_copies(serve):
    trace = TraceBuilder()
    trace.step(1, 0, 100)
    trace.kernel("tiny", 21, 25, 0)
    trace.kernel("large", 25, 65, 10)
    trace.copy(70, 80, 66, size=100_000)
    trace.copy(80, 84, 68, "Memcpy HtoD (Pinned -> Device)", size=100_000)

    reply = serve(trace).get("gpu/launches")

    assert [reply[key] for key in ("tiny_percent", "median_delay_us", "mean_queue_depth", "max_queue_depth")] == [
        50,
        17,
        0.36,
        2,
    ]
    assert [(row["direction"], row["host_memory"], row["gb_per_s"]) for row in reply["copies"]] == [
        ("Host to device", "Pageable", 10),
        ("Host to device", "Pinned", 25),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_the_parts_sum_to_the_step_and_the_causes_to_the_idle_time(seed):
    scope = random_training(random.Random(seed)).scope()
    parts, found = busy(scope.trace, 0).parts(scope.steps.start, scope.steps.end), idle(scope, 0)

    assert (parts >= 0).all()
    assert parts.sum(axis=1).tolist() == scope.steps.duration.tolist()
    assert parts[:, 3].sum() == sum(time.total for time in found.by_cause.values())
    for place in (Place.ANNOTATION, Place.SOURCE_LINE):
        by_place = idle_places(scope, 0, place).time_ns
        assert (by_place >= 0).all()
        assert by_place.sum() == found.gaps.total


CONVOLUTION = ["", "", "", "[2, 2]", "[1, 1]", "[1, 1]", "False", "[0, 0]", "1"]
BACKWARD = ["", "", "", "[0]", *CONVOLUTION[3:]]
QKV = [[2, 4, 16, 8]] * 3


@pytest.mark.parametrize(
    ("name", "dims", "values", "flops", "elements"),
    [
        ("mm", [[2, 3], [3, 5]], [], 60, 6 + 15 + 10),
        ("addmm", [[5], [2, 3], [3, 5]], [], 70, 36),
        ("bmm", [[4, 2, 3], [4, 3, 5]], [], 240, 124),
        ("convolution", [[1, 3, 8, 8], [6, 3, 3, 3], []], CONVOLUTION, 2 * 96 * 27, 192 + 162 + 96),
        ("convolution", [[1, 6, 4, 4], [6, 3, 3, 3], []], [*CONVOLUTION[:6], "True", "[1, 1]", "1"], 2 * 96 * 27, 450),
        (
            "convolution_backward",
            [[1, 6, 4, 4], [1, 3, 8, 8], [6, 3, 3, 3]],
            [*BACKWARD, "[True, True, False]"],
            4 * 96 * 27,
            804,
        ),
        (
            "convolution_backward",
            [[1, 6, 4, 4], [1, 3, 8, 8], [6, 3, 3, 3]],
            [*BACKWARD, "[False, True, False]"],
            2 * 96 * 27,
            450,
        ),
        ("_scaled_dot_product_flash_attention", QKV, [""] * 4 + ["False"], 4 * 2048 * 8, 4096),
        ("_scaled_dot_product_flash_attention", QKV, [""] * 4 + ["True"], 2 * 2048 * 8, 4096),
        ("_scaled_dot_product_flash_attention_backward", QKV[:1] + QKV, [""] * 11 + ["False"], 10 * 2048 * 8, 8192),
    ],
)
def test_flops_and_bytes(name, dims, values, flops, elements):
    work = work_of(SIGNATURES[f"aten::{name}"], Inputs(dims, ["c10::BFloat16"] * len(dims), values))
    assert (work.flops, work.moved_bytes) == (flops, 2 * elements)


@pytest.mark.parametrize("dims", [[], [[1, 3, 8, 8], [6, 3, 3, 3]]], ids=["no shapes", "no strides"])
def test_what_the_trace_does_not_say_is_not_guessed(dims):
    assert work_of(SIGNATURES["aten::convolution"], Inputs(dims, ["float"] * len(dims), [])) is None


def product_on(device_name):
    trace = TraceBuilder(devices=[A100 | {"name": device_name}])
    trace.op("aten::mm", 0, 10, dims=[[1000, 1000], [1000, 1560]], dtype="c10::Half")
    trace.kernel("gemm", 10, 30, 1)
    trace.kernel("relu", 30, 35, 11)
    return trace


def test_the_roofline_against_the_data_sheet(serve):
    reply = serve(product_on(A100["name"])).get("gpu/roofline")
    [row] = reply["data"]
    assert (row["flops_per_s"], row["bound"], row["efficiency_percent"], reply["covered_percent"]) == (
        156e12,
        "compute",
        50,
        80,
    )


def test_an_unknown_device_has_rates_only_until_the_user_gives_its_peaks(serve, tmp_path, monkeypatch):
    routes = serve(product_on("Acme X1"))
    [row] = routes.get("gpu/roofline")["data"]
    assert (row["flops_per_s"], row["bound"], row["efficiency_percent"]) == (156e12, None, None)

    monkeypatch.setenv("TORCH_PROFILER_PEAKS", str(path := tmp_path / "peaks.txt"))
    path.write_text(json.dumps({"X1": {"gb_per_s": 824, "tflops": {"fp16": 1000}}}))
    [row] = routes.get("gpu/roofline")["data"]
    assert (row["bound"], row["efficiency_percent"]) == ("memory", 50)

    path.write_text('{"X1": {"tflops": {}}}')
    status, reply = routes.request("gpu/roofline")
    assert status == 400
    assert f"TORCH_PROFILER_PEAKS: {path}: Object missing required field `gb_per_s`" in reply["error"]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("NVIDIA A10", "A10"),
        ("NVIDIA A100-SXM4-80GB", "A100 80GB"),
        ("NVIDIA H100 PCIe", "H100 PCIe"),
        ("NVIDIA A10G", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
    ],
)
def test_device_names_match_by_whole_words(name, source):
    assert getattr(peaks_of(name), "source", None) == (source and f"{source} data sheet")


@pytest.mark.parametrize(
    ("name", "family", "tensor_cores"),
    [
        ("void fbgemm_gpu::permute_2D_data_kernel<true>", "Other", "No"),
        ("split_embedding_codegen_forward_kernel<fbgemm_gpu::Half>", "Embedding", "No"),
        ("SubTensorOpWithScalar1d", "Elementwise", "No"),
        ("nvjet_tst_128x256_64x4_2x1_v_bz_TNT", "GEMM", "Yes"),
        ("sm90_xmma_fprop_implicit_gemm_bf16bf16", "Convolution", "Yes"),
        ("pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits>", "Attention", "Yes"),
        ("sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize32x32x8_stage3_ffma_aligna4", "GEMM", "No"),
    ],
)
def test_what_a_kernels_name_says(serve, name, family, tensor_cores):
    (trace := TraceBuilder()).kernel(name, 0, 5)
    routes = serve(trace)
    assert routes.get("gpu/time")["families"][0]["name"] == family
    assert routes.get("kernel/table", group_by="Kernel")["data"]["rows"][0][1] == tensor_cores
