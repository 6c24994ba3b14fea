"""The element types of tensors, in all their spellings."""

from dataclasses import dataclass

_SIZES_BYTES = {
    name: width
    for width, names in {
        16: "complexdouble complex<double>",
        8: "double long longint longlong int64 uint64 longunsignedint __int64 complexfloat complex<float>",
        4: "float int int32 uint32 unsignedint",
        2: "half bfloat16 short shortint uint16",
        1: "byte char bool unsignedchar signedchar int8 uint8 float8",
    }.items()
    for name in names.split()
}

_PRECISIONS = {
    "double": "fp64",
    "float": "fp32",
    "half": "fp16",
    "bfloat16": "fp16",
    "float8": "fp8",
    "signedchar": "int8",
    "int8": "int8",
}


@dataclass(frozen=True)
class Dtype:
    name: str
    """`c10::BFloat16` and `BFloat16` are `bfloat16`, and every 8-bit float is `float8`."""
    size_bytes: int | None
    precision: str
    """The key of the peak FLOP rate that applies to it, or empty."""


def dtype_of(spelling: str) -> Dtype:
    name = spelling.lower().replace("c10::", "").replace("struct ", "").replace(" ", "")
    if name.startswith("float8"):
        name = "float8"
    return Dtype(name, _SIZES_BYTES.get(name), _PRECISIONS.get(name, ""))
