"""The Overview: where a step's time goes, and how busy the GPUs are."""

from collections.abc import Sequence
from html import escape

import numpy as np

from torch_tb_profiler.analysis.core.roles import Role, breakdown, uses_gpu
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.steps import Steps
from torch_tb_profiler.analysis.gpu.utilization import GpuSummary, gpu_summaries
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.trace.model import DeviceProperties
from torch_tb_profiler.views.table import Json, Table, TextColumn, as_percent, us

ROLE_DEFINITIONS = {
    Role.KERNEL: "A compute kernel is running on a GPU.",
    Role.MEMCPY: "A GPU is copying memory, and no compute kernel is running.",
    Role.MEMSET: "A GPU is filling memory, and no compute kernel or copy is running.",
    Role.COMMUNICATION: "A collective is running, and no GPU computation or copy hides it.",
    Role.RUNTIME: "The host is in a CUDA or HIP call, such as a launch, while the GPUs are idle.",
    Role.DATA_LOADER: "The host is waiting for or loading a batch, and no GPU is busy.",
    Role.CPU_EXEC: "The host is in an operator or annotation, and none of the above applies.",
    Role.OTHER: "None of the above: mostly Python code between operators.",
}
_SPREAD = ("mean", "median", "std", "min", "max")
_GPU_DEFINITIONS = {
    "GPU Utilization": "the share of the time in which any kernel runs",
    "Est. SM Efficiency": "the share of the multiprocessors that have a block, averaged over all of the time",
    "Est. Achieved Occupancy": "resident threads as a share of the most that fit, averaged over kernel time",
    "Kernel Time using Tensor Cores": "the share of kernel time in kernels that use Tensor Cores",
}


def role_key(role: Role) -> str:
    return f"{role.name.lower()}_us"


def step_table(scope: Scope) -> Table:
    steps = scope.steps
    columns = {"step": TextColumn.of(steps.names), "start_us": us(steps.start), "total_us": us(steps.duration)}
    return Table(columns | {role_key(role): us(time) for role, time in breakdown(scope).role_ns.items()})


def step_time(steps: Steps) -> Json:
    """The mean and the spread."""
    duration = steps.duration
    return {"steps": len(steps)} | {f"{name}_us": us(getattr(np, name)(duration)) for name in _SPREAD}


def steps_reply(steps: Steps) -> Json:
    table = Table({"step": TextColumn.of(steps.names), "start_us": us(steps.start), "end_us": us(steps.end)})
    return {"data": table.records(), "are_marked": steps.are_marked}


def overview_reply(scope: Scope, workers: int, findings: Sequence[Finding], *, with_html: bool) -> Json:
    parts, metadata = breakdown(scope), scope.trace.metadata
    roles = [
        {
            "name": role.value,
            "description": ROLE_DEFINITIONS[role],
            "value": us(parts.mean_ns(role)),
            "extra": as_percent(parts.share(role)),
        }
        for role in parts.role_ns
    ]
    average = {"name": "Average Step Time", "description": "The mean over the selected steps.", "extra": 100}
    gpus = gpu_summaries(scope)
    reply = {
        "steps": _step_chart(scope, with_html),
        "performance": [average | {"value": us(parts.step_ns.mean()), "children": roles}],
        "recommendations": _recommendations(findings) if with_html else "",
        "environments": [
            {"title": "Number of Worker(s)", "value": str(workers)},
            {"title": "Device Type", "value": "GPU" if uses_gpu(scope.trace) else "CPU"},
        ],
        "step_time": step_time(scope.steps) | {"are_marked": scope.steps.are_marked},
        "process": {key: getattr(metadata, key) for key in ("host_name", "backend", "rank", "world_size")},
        "gpus": [gpu_record(gpu) for gpu in gpus],
    }
    return reply | ({"gpu_metrics": _gpu_metrics(gpus)} if gpus else {})


def _step_chart(scope: Scope, with_html: bool) -> Json:
    roles = breakdown(scope).role_ns
    columns: list[Json] = [{"type": "string", "name": "Step"}]
    for role in roles:
        columns += [
            {"type": "number", "name": role.value},
            {"type": "string", "role": "tooltip", "p": {"html": "true"}},
        ]
    rows = []
    for name, _, total_us, *times_us in step_table(scope).rows():
        rows.append(row := [name])
        for role, time_us in zip(roles, times_us, strict=True):
            text = f"Step {name}: {role.value} takes {time_us} of {total_us} us"
            row += [time_us, f"<div>{escape(text)}</div>" if with_html else ""]
    return {"columns": columns, "rows": rows}


def _recommendations(findings: Sequence[Finding]) -> str:
    items = [f"<b>{escape(item.title)}.</b> {escape(item.detail)} {escape(item.fix)}" for item in findings]
    return "<ul>" + "".join(f"<li>{item}</li>" for item in items or ["N/A"]) + "</ul>"


def capability(device: DeviceProperties) -> str | None:
    return "{}.{}".format(*device.capability) if device.capability else None


def device_facts(device: DeviceProperties) -> dict[str, str]:
    """In the original's words, where GB is 2^30 bytes."""
    memory = f"{round(device.memory_bytes / 2**30, 2)} GB" if device.memory_bytes else None
    facts = {"Name": device.name, "Memory": memory, "Compute Capability": capability(device)}
    return {title: value for title, value in facts.items() if value}


def gpu_record(gpu: GpuSummary) -> Json:
    return {
        "id": gpu.device.id,
        "name": gpu.device.name,
        "memory_bytes": gpu.device.memory_bytes,
        "compute_capability": capability(gpu.device),
        "utilization_percent": as_percent(gpu.utilization),
        "sm_efficiency_percent": as_percent(gpu.sm_efficiency),
        "occupancy_percent": as_percent(gpu.occupancy),
        "tensor_core_percent": as_percent(gpu.tensor_core_share),
    }


def _gpu_metrics(gpus: list[GpuSummary]) -> Json:
    data = []
    for gpu in gpus:
        shares = zip(
            _GPU_DEFINITIONS, (gpu.utilization, gpu.sm_efficiency, gpu.occupancy, gpu.tensor_core_share), strict=True
        )
        facts = {f"GPU {gpu.device.id}:": ""} | device_facts(gpu.device)
        facts |= {title: f"{as_percent(share)} %" for title, share in shares if share is not None}
        data += [{"title": title, "value": value} for title, value in facts.items()]
    tooltip = "\n".join(f"{title}: {definition}." for title, definition in _GPU_DEFINITIONS.items())
    return {"title": "GPU Summary", "data": data, "tooltip": tooltip}
