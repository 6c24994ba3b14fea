"""The arithmetic and the least memory traffic of an operator call, from its shapes. Traces hold no FLOP counts."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod

from torch_tb_profiler.trace.inputs import Inputs
from torch_tb_profiler.trace.vocabulary import DTYPE_BYTES


@dataclass(frozen=True)
class Work:
    flops: float
    elements: float
    """Every input and output, once."""
    dtype: str

    @property
    def moved_bytes(self) -> float:
        return self.elements * DTYPE_BYTES[self.dtype]


def _product(inputs: Inputs, left: int, bias: int | None = None) -> Work:
    (*batch, m, k), right = inputs.shape(left), inputs.shape(left + 1)
    n, bias_shape = right[-1] if len(right) > 1 else 1, () if bias is None else inputs.shape(bias)
    outputs = prod(batch) * m * n
    elements = prod(batch) * m * k + prod(right) + outputs + prod(bias_shape or [0])
    return Work(2 * outputs * k + outputs * bool(bias_shape), elements, inputs.dtype(left))


def _numbers(text: str, count: int) -> list[int]:
    """A list of scalars. One value stands for all dimensions."""
    values = [int(value) for value in re.findall(r"-?[0-9]{1,12}", text)]
    return values * count if len(values) == 1 else values


def _convolution(inputs: Inputs) -> Work:
    source, weight, bias = inputs.shape(0), inputs.shape(1), inputs.shape(2)
    batch, _, *sizes = source
    stride, padding, dilation, extra, groups = (_numbers(inputs.value(i), len(sizes)) for i in (3, 4, 5, 7, 8))
    reach = [step * (size - 1) + 1 for step, size in zip(dilation, weight[2:], strict=True)]
    dimensions = list(zip(sizes, stride, padding, reach, extra, strict=True))
    if inputs.value(6) == "True":
        outputs = batch * weight[1] * groups[0] * prod((n - 1) * s - 2 * p + r + e for n, s, p, r, e in dimensions)
        positions = prod(source)
    else:
        positions = outputs = batch * weight[0] * prod((n + 2 * p - r) // s + 1 for n, s, p, r, _ in dimensions)
    elements = prod(source) + prod(weight) + outputs + prod(bias or [0])
    return Work(2 * positions * prod(weight[1:]) + outputs * bool(bias), elements, inputs.dtype(0))


def _convolution_backward(inputs: Inputs) -> Work:
    """Each of the gradients of the input and of the weight costs as much as the forward pass."""
    gradient, source, weight = (prod(inputs.shape(index)) for index in range(3))
    for_input, for_weight, for_bias = (flag == "True" for flag in re.findall(r"True|False", inputs.value(10)))
    positions, products = source if inputs.value(7) == "True" else gradient, for_input + for_weight
    flops = 2 * positions * prod(inputs.shape(2)[1:]) * products + gradient * for_bias
    return Work(flops, gradient + products * (source + weight), inputs.dtype(0))


def _attention(inputs: Inputs, query: int, causal: int, heads_first: bool = True) -> Work:
    """Backward operators have the output's gradient before the query."""
    q, k, v = (inputs.shape(query + index) for index in range(3))
    (batch, heads, queries, key_width), keys = (q, k[2]) if heads_first else ((q[0], q[2], q[1], q[3]), k[1])
    pairs: float = batch * heads * queries * keys
    if inputs.value(causal) == "True":  # The mask's corner is at the top left.
        pairs -= batch * heads * (keys * keys / 2 if queries >= keys else queries * (keys - queries / 2))
    elements = prod(q) + prod(k) + prod(v) + batch * heads * queries * v[3]
    if query:  # The scores again, and the gradients of the probabilities, values, queries and keys.
        return Work(2 * pairs * (3 * key_width + 2 * v[3]), 2 * elements, inputs.dtype(query))
    return Work(2 * pairs * (key_width + v[3]), elements, inputs.dtype(query))


# The numbers are the positions of arguments.
MODELS: dict[str, Callable[[Inputs], Work]] = {
    **dict.fromkeys(["aten::mm", "aten::bmm", "aten::mv", "aten::_int_mm"], partial(_product, left=0)),
    **dict.fromkeys(
        ["aten::addmm", "aten::addmm_", "aten::_addmm_activation", "aten::baddbmm", "aten::addmv"],
        partial(_product, left=1, bias=0),
    ),
    "aten::_scaled_mm": partial(_product, left=0, bias=4),
    **dict.fromkeys(["aten::convolution", "aten::_convolution"], _convolution),
    "aten::convolution_backward": _convolution_backward,
    **{
        f"aten::_scaled_dot_product_{name}": partial(_attention, query=query, causal=causal)
        for name, query, causal in [
            ("flash_attention", 0, 4),
            ("flash_attention_for_cpu", 0, 4),
            ("efficient_attention", 0, 6),
            ("cudnn_attention", 0, 6),
            ("flash_attention_backward", 1, 11),
            ("flash_attention_for_cpu_backward", 1, 7),
            ("efficient_attention_backward", 1, 11),
            ("cudnn_attention_backward", 1, 14),
        ]
    },
    "aten::_flash_attention_forward": partial(_attention, query=0, causal=8, heads_first=False),
    "aten::_flash_attention_backward": partial(_attention, query=1, causal=11, heads_first=False),
    "flash_attn::_flash_attn_forward": partial(_attention, query=0, causal=5, heads_first=False),
    "flash_attn::_flash_attn_backward": partial(_attention, query=1, causal=11, heads_first=False),
}


def work_of(name: str, inputs: Inputs) -> Work | None:
    """None where the trace lacks a shape, a stride or a type that the model needs."""
    try:
        work = MODELS[name](inputs)
    except (ValueError, IndexError, ZeroDivisionError, OverflowError):
        return None
    return work if work.dtype in DTYPE_BYTES and 0 < work.flops < 1e24 else None
