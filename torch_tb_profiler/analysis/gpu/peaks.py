"""What GPUs can do at best: dense peaks from their makers' data sheets. docs/gpu.md says how to override them."""

import os
import re
from pathlib import Path
from typing import Annotated

import msgspec

from torch_tb_profiler.errors import UsageError

_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Peaks(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    gb_per_s: _Positive
    tflops: dict[str, _Positive]
    """By precision: fp64, fp32, tf32, fp16 (which covers bf16), fp8 and int8."""
    source: str = "TORCH_PROFILER_PEAKS"


_A100 = {"fp64": 19.5, "fp32": 19.5, "tf32": 156, "fp16": 312, "int8": 624}
_HOPPER = {"fp64": 67, "fp32": 67, "tf32": 494.5, "fp16": 989.5, "fp8": 1979, "int8": 1979}
_HOPPER_NVL = {"fp64": 60, "fp32": 60, "tf32": 417.5, "fp16": 835.5, "fp8": 1670.5, "int8": 1670.5}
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
    "H100 PCIe": (2000, {"fp64": 51, "fp32": 51, "tf32": 378, "fp16": 756.5, "fp8": 1513, "int8": 1513}),
    "H100 NVL": (3900, _HOPPER_NVL),
    "H100": (3350, _HOPPER),
    "H200 NVL": (4800, _HOPPER_NVL),
    "H200": (4800, _HOPPER),
    "B200": (8000, {"fp64": 37, "fp32": 75, "tf32": 1125, "fp16": 2250, "fp8": 4500, "int8": 4500}),
    "MI210": (1600, _MI210),
    "MI300A": (5300, {"fp64": 122.6, "fp32": 122.6, "tf32": 490.3, "fp16": 980.6, "fp8": 1961.2, "int8": 1961.2}),
    "MI300X": (5300, _MI300),
    "MI325X": (6000, _MI300),
    "MI350X": (8000, {"fp64": 72.1, "fp32": 144.2, "fp16": 2309.6, "fp8": 4614, "int8": 4614}),
}


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def peaks_of(device_name: str) -> Peaks | None:
    """A slice of a GPU has no data sheet, so it is unknown unless the user describes it."""
    words = _words(device_name)
    built_in = {name: Peaks(*figures, f"{name} data sheet") for name, figures in _DATA_SHEETS.items()}
    known = [*_overrides().items(), *([] if "mig" in words else built_in.items())]
    return next((peaks for name, peaks in known if _words(name) <= words), None)


def _overrides() -> dict[str, Peaks]:
    if not (path := os.environ.get("TORCH_PROFILER_PEAKS")):
        return {}
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=dict[str, Peaks])
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"TORCH_PROFILER_PEAKS: {path}: {getattr(error, 'strerror', error)}") from None
