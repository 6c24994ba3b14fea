"""Walks trees that are stored in preorder, without recursion."""

import numpy as np

from torch_tb_profiler.arrays import NONE, Array, Ints, Mask, running_sum
from torch_tb_profiler.trace.model import Tree


def nearest(parent: Ints, is_wanted: Mask) -> Ints:
    """For each row, the closest wanted row among itself and its ancestors, or NONE."""
    if not is_wanted.any():
        return np.full(len(parent), NONE, np.int32)
    # Pointer doubling. A wanted row points to itself, and so does NONE, as the extra last row.
    found = np.append(np.where(is_wanted, np.arange(len(parent)), parent), NONE)
    while not np.array_equal(further := found.take(found), found):
        found = further
    return found[:-1].astype(np.int32)


def outermost(tree: Tree, is_wanted: Mask) -> Mask:
    """The wanted rows that have no wanted ancestor."""
    rows, found = np.flatnonzero(is_wanted), np.zeros(len(is_wanted), bool)
    found[rows] = rows >= np.append(0, np.maximum.accumulate(tree.stop[rows]))[:-1]
    return found


def subtree_sums(tree: Tree, values: Array) -> Ints:
    """For each row, the sum of `values` over itself and its descendants."""
    sums = running_sum(values)
    return sums[tree.stop] - sums[:-1]
