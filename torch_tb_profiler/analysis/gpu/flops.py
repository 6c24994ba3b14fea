"""The arithmetic and the least memory traffic of an operator call, from its shapes. Traces hold no FLOP counts."""

import re
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from torch_tb_profiler.trace.inputs import Inputs
from torch_tb_profiler.trace.meanings import Formula, Signature


@dataclass(frozen=True)
class Work:
    formula: Formula
    flops: float
    moved_bytes: float
    dtype: str
    precision: str


class _Counts(NamedTuple):
    flops: float
    elements: float
    """Every input and output, once."""


def _bias_counts(bias: tuple[int, ...], outputs: int) -> _Counts:
    return _Counts(flops=outputs, elements=prod(bias)) if bias else _Counts(0, 0)


def _product(signature: Signature, inputs: Inputs) -> _Counts:
    left, right = inputs.shape(signature.first), inputs.shape(signature.first + 1)
    *batch, rows, inner = left
    columns = right[-1] if len(right) > 1 else 1
    outputs = prod(batch) * rows * columns
    bias = _bias_counts(() if signature.bias is None else inputs.shape(signature.bias), outputs)
    return _Counts(2 * outputs * inner + bias.flops, prod(left) + prod(right) + outputs + bias.elements)


def _numbers(text: str, count: int) -> list[int]:
    """A list of scalars. One value stands for all dimensions."""
    values = [int(value) for value in re.findall(r"-?[0-9]{1,12}", text)]
    return values * count if len(values) == 1 else values


def _convolution(inputs: Inputs) -> _Counts:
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
    added = _bias_counts(bias, outputs)
    return _Counts(
        2 * positions * prod(weight[1:]) + added.flops, prod(source) + prod(weight) + outputs + added.elements
    )


def _convolution_backward(inputs: Inputs) -> _Counts:
    """Each of the gradients of the input and of the weight costs as much as the forward pass."""
    gradient, source, weight = (prod(inputs.shape(index)) for index in range(3))
    for_input, for_weight, for_bias = (flag == "True" for flag in re.findall(r"True|False", inputs.value(10)))
    is_transposed = inputs.value(7) == "True"
    positions = source if is_transposed else gradient
    products = for_input + for_weight
    flops = 2 * positions * prod(inputs.shape(2)[1:]) * products
    if for_bias:
        flops += gradient
    return _Counts(flops, gradient + products * (source + weight))


def _attention(signature: Signature, inputs: Inputs) -> _Counts:
    query, key, value = (inputs.shape(signature.first + index) for index in range(3))
    if signature.heads_first:
        (batch, heads, queries, key_width), keys = query, key[2]
    else:
        (batch, queries, heads, key_width), keys = query, key[1]
    value_width = value[3]
    pairs: float = batch * heads * queries * keys
    if signature.causal is not None and inputs.value(signature.causal) == "True":  # The mask's corner is top left.
        masked = keys * keys / 2 if queries >= keys else queries * (keys - queries / 2)
        pairs -= batch * heads * masked
    elements = prod(query) + prod(key) + prod(value) + batch * heads * queries * value_width
    if signature.formula is Formula.ATTENTION_BACKWARD:
        # The scores again, and the gradients of the probabilities, values, queries and keys.
        return _Counts(2 * pairs * (3 * key_width + 2 * value_width), 2 * elements)
    return _Counts(2 * pairs * (key_width + value_width), elements)


def work_of(signature: Signature, inputs: Inputs) -> Work | None:
    """None where the trace lacks a shape, a stride or a type that the formula needs."""
    try:
        flops, elements = _counted(signature, inputs)
    except (ValueError, IndexError, ZeroDivisionError, OverflowError):
        return None
    dtype = inputs.dtype(signature.first)
    if dtype.size_bytes is None or not 0 < flops < 1e24:
        return None
    return Work(signature.formula, flops, elements * dtype.size_bytes, dtype.name, dtype.precision)


def _counted(signature: Signature, inputs: Inputs) -> _Counts:
    match signature.formula:
        case Formula.PRODUCT:
            return _product(signature, inputs)
        case Formula.CONVOLUTION:
            return _convolution(inputs)
        case Formula.CONVOLUTION_BACKWARD:
            return _convolution_backward(inputs)
        case Formula.ATTENTION | Formula.ATTENTION_BACKWARD:
            return _attention(signature, inputs)
