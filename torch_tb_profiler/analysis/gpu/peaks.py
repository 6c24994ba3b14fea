"""What GPUs can do at best: their makers' dense peaks. docs/gpu.md gives the sources, and how to override them."""

import math
import os
import re
from pathlib import Path
from typing import Annotated

import msgspec

from torch_tb_profiler.errors import UsageError
from torch_tb_profiler.trace.model import DeviceProperties

_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Peaks(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    gb_per_s: _Positive
    tflops: dict[str, _Positive]
    """By precision: fp64, fp32, tf32, fp16 (which covers bf16), fp8, int8 and fp4."""
    source: str = "TORCH_PROFILER_PEAKS"


_A100 = {"fp64": 19.5, "fp32": 19.5, "tf32": 156, "fp16": 312, "int8": 624}
_HOPPER = {"fp64": 67, "fp32": 67, "tf32": 494.5, "fp16": 989.5, "fp8": 1979, "int8": 1979}
_HOPPER_NVL = {"fp64": 60, "fp32": 60, "tf32": 417.5, "fp16": 835.5, "fp8": 1670.5, "int8": 1670.5}
_B200: dict[str, float] = {"fp64": 37, "fp32": 75, "tf32": 1125, "fp16": 2250, "fp8": 4500, "int8": 4500, "fp4": 9000}
_H100_PCIE = {"fp32": 51, "tf32": 378, "fp16": 756.5, "fp8": 1513, "int8": 1513}
_MI210 = {"fp64": 45.3, "fp32": 45.3, "fp16": 181, "int8": 181}
_MI300 = {"fp64": 163.4, "fp32": 163.4, "tf32": 653.7, "fp16": 1307.4, "fp8": 2614.9, "int8": 2614.9}

# The first whose words are all in the device's name wins.
_DATA_SHEETS: dict[str, tuple[float, dict[str, float]]] = {
    "V100 PCIe": (900, {"fp64": 7, "fp32": 14, "fp16": 112}),
    "V100": (900, {"fp64": 7.8, "fp32": 15.7, "fp16": 125}),
    "T4": (320, {"fp32": 8.1, "fp16": 65, "int8": 130}),
    "A100 80GB PCIe": (1935, _A100),
    "A100 80GB": (2039, _A100),
    "A100": (1555, _A100),
    "A10": (600, {"fp32": 31.2, "tf32": 62.5, "fp16": 125, "int8": 250}),
    "L4": (300, {"fp32": 30.3, "tf32": 60, "fp16": 121, "fp8": 242.5, "int8": 242.5}),
    "L40S": (864, {"fp32": 91.6, "tf32": 183, "fp16": 362, "fp8": 733, "int8": 733}),
    "H100 PCIe": (2000, _H100_PCIE | {"fp64": 51}),
    "H100 NVL": (3900, _HOPPER_NVL),
    "H100": (3350, _HOPPER),
    "H200 NVL": (4800, _HOPPER_NVL),
    "H200": (4800, _HOPPER),
    "GH200 144G": (4900, _HOPPER),
    "GH200": (4000, _HOPPER),
    "H800 PCIe": (2000, _H100_PCIE),
    "H800": (3350, {"fp32": 67, "tf32": 494, "fp16": 989, "fp8": 1979, "int8": 1979}),
    "H20": (4000, {"fp32": 44, "tf32": 74, "fp16": 148, "fp8": 296, "int8": 296}),
    "B200": (8000, _B200),
    "GB200": (8000, {"fp32": 80, "tf32": 1250, "fp16": 2500, "fp8": 5000, "int8": 5000, "fp4": 10000}),
    "A10G": (600, {"fp32": 35, "tf32": 35, "fp16": 70, "int8": 140}),
    # GeForce cards run at half their rate when they accumulate in fp32, as PyTorch does.
    "RTX 3090": (936, {"fp32": 35.6, "tf32": 35.6, "fp16": 71.2, "int8": 284.7}),
    "RTX 4090": (1008, {"fp32": 82.6, "tf32": 82.6, "fp16": 165.2, "fp8": 330.3, "int8": 660.6}),
    "RTX 5090": (1792, {"fp32": 104.8, "tf32": 104.8, "fp16": 209.5, "fp8": 419, "int8": 838, "fp4": 1676}),
    "RTX A6000": (768, {"fp32": 38.7, "tf32": 77.4, "fp16": 154.8, "int8": 309.7}),
    "RTX 6000 Ada": (960, {"fp32": 91.1, "tf32": 182, "fp16": 364.2, "fp8": 728.5, "int8": 728.5}),
    "RTX PRO 6000 Workstation": (1792, {"fp32": 126, "tf32": 251.9, "fp16": 503.8, "fp8": 1007.6, "fp4": 2015.2}),
    "MI210": (1600, _MI210),
    # Each half of these two is a device of its own.
    "MI250X": (1600, {"fp64": 47.9, "fp32": 47.9, "fp16": 191.5, "int8": 191.5}),
    "MI250": (1600, _MI210),
    "MI300A": (5300, {"fp64": 122.6, "fp32": 122.6, "tf32": 490.3, "fp16": 980.6, "fp8": 1961.2, "int8": 1961.2}),
    "MI300X": (5300, _MI300),
    "MI325X": (6000, _MI300),
    "MI350X": (8000, {"fp64": 72.1, "fp32": 144.2, "fp16": 2309.6, "fp8": 4614, "int8": 4614, "fp4": 9200}),
    "MI355X": (8000, {"fp32": 157.3, "fp16": 2516.6, "fp8": 5033.2, "int8": 5033.2, "fp4": 10066.3}),
}
FASTEST_GB_PER_S = max(gb_per_s for gb_per_s, _ in _DATA_SHEETS.values())
# A slice of a GPU, or another model than the one that the rest of its name suggests.
_OTHER_MODEL = re.compile(r"\b(mig|grid|\d+[cq]|ti|d|dd|laptop|max-q|3e)\b|\d+d\b|h800 nvl", re.IGNORECASE)
# AMD's are also told from a partition by their compute units. An MI250's half has the peaks of an MI210.
_AMD_UNITS_AND_GIB = {
    "MI210": (104, 64),
    "MI250X": (110, 64),
    "MI300A": (228, 128),
    "MI300X": (304, 192),
    "MI325X": (304, 256),
}
_NVIDIA_SMS_AND_GIB = {"A100": (108, 40), "H100": (132, 80), "B200": (148, 180)}
_PRECISIONS = ("fp64", "fp32", "tf32", "fp16", "fp8", "int8", "fp4")
_FEWEST_UNITS = {"MI350X": 256, "MI355X": 256} | {name: units for name, (units, _) in _AMD_UNITS_AND_GIB.items()}


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def peaks_of(device: DeviceProperties) -> Peaks | None:
    """A slice of a GPU has no data sheet, so it is unknown unless the user describes it."""
    name = _model_by_properties(device) or device.name
    if found := next(
        (peaks for key, peaks in _overrides().items() if _words(key) <= _words(f"{name} {device.name}")), None
    ):
        return found
    model = next((key for key in _DATA_SHEETS if _words(key) <= _words(name)), None)
    if model is None or _OTHER_MODEL.search(name) or (device.sm_count or math.inf) < _FEWEST_UNITS.get(model, 0):
        return None
    return Peaks(*_DATA_SHEETS[model], f"{model} data sheet")


def known_peaks(device: DeviceProperties) -> Peaks | None:
    """None for a bad peaks file too, which the findings report."""
    try:
        return peaks_of(device)
    except UsageError:
        return None


def _model_by_properties(device: DeviceProperties) -> str | None:
    """ROCm often gives no name, or one that fits several models."""
    if device.name not in ("", "AMD Radeon Graphics", "AMD Instinct MI250X/MI250"):
        return None
    models, gib = _AMD_UNITS_AND_GIB if device.is_amd else _NVIDIA_SMS_AND_GIB, (device.memory_bytes or 0) / 2**30
    fitting = (name for name, (units, size) in models.items() if units == device.sm_count and 0.97 * size < gib <= size)
    return next(fitting, None)


def _overrides() -> dict[str, Peaks]:
    if not (path := os.environ.get("TORCH_PROFILER_PEAKS")):
        return {}
    try:
        found = msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=dict[str, Peaks])
        return {
            name: msgspec.structs.replace(peaks, tflops=_by_precision(peaks.tflops)) for name, peaks in found.items()
        }
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise UsageError(f"TORCH_PROFILER_PEAKS: {path}: {getattr(error, 'strerror', error)}") from None


def _by_precision(tflops: dict[str, float]) -> dict[str, float]:
    rates = {key.lower(): rate for key, rate in tflops.items()}
    if "bf16" in rates:
        rates.setdefault("fp16", rates.pop("bf16"))
    if unknown := [key for key in rates if key not in _PRECISIONS]:
        raise ValueError(f"tflops has the unknown key {unknown[0]!r}; expected {', '.join(_PRECISIONS)}")
    return rates
