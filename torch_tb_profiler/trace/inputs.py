"""The arguments that an operator was called with, as `record_shapes=True` stores them."""

import json
import math
from dataclasses import dataclass
from typing import Any

from torch_tb_profiler.trace.vocabulary import DTYPE_BYTES, plain_dtype


@dataclass(frozen=True)
class Inputs:
    dims: list[Any]
    """One shape per argument. A list of tensors nests one level deeper."""
    types: list[Any]
    values: list[Any]
    """Scalars and lists of scalars, as text."""

    def shape(self, index: int) -> tuple[int, ...]:
        """The shape of a tensor argument. Empty for a scalar, a list or a missing argument."""
        dims = self.dims[index] if index < len(self.dims) else None
        is_tensor = isinstance(dims, list) and all(isinstance(dim, int) and 0 <= dim < 2**48 for dim in dims)
        return tuple(dims or ()) if is_tensor else ()

    def dtype(self, index: int) -> str:
        return plain_dtype(str(self.types[index])) if index < len(self.types) else ""

    def value(self, index: int) -> str:
        return str(self.values[index]) if index < len(self.values) else ""

    def total_bytes(self) -> int | None:
        """The size of all tensor arguments, if any has a known type."""
        known = [index for index in range(len(self.dims)) if self.dtype(index) in DTYPE_BYTES]
        return sum(math.prod(self.shape(i)) * DTYPE_BYTES[self.dtype(i)] for i in known) if known else None


def format_inputs(dims: object, types: object, values: object) -> str:
    """The interned form: one line per list, so that the shapes can be had without parsing."""
    return "\n".join(json.dumps(part if isinstance(part, list) else []) for part in (dims, types, values))


def parse_inputs(text: str) -> Inputs:
    return Inputs(*map(json.loads, text.split("\n")))


def shapes_text(text: str) -> str:
    return text.partition("\n")[0]
