"""The rank that the others wait for. It waits least itself, even where the delay reaches them through others."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.costs import Cause, Label, causes
from torch_tb_profiler.analysis.distributed import Job, mean_over_steps
from torch_tb_profiler.analysis.memo import memoised
from torch_tb_profiler.arrays import NONE, Floats

_LEAST_SHARE_OF_STEP = 0.05
_LEAST_SHARE_OF_STEPS = 0.75
_RANKS_COMPARED = 64


@dataclass(frozen=True)
class Straggler:
    worker: str
    rank: int | None
    delay_ns: float
    """How much longer the median other rank waits, in the median step."""
    step_ns: float
    late_steps: int
    steps: int
    causes: list[Cause]

    @property
    def label(self) -> str:
        return self.worker if self.rank is None else f"rank {self.rank}"


@memoised
def lateness_ns(job: Job) -> Floats:
    """By rank and step: the median wait of the other ranks, less its own. NaN where there is nothing to compare."""
    is_compared = np.zeros((len(job.ranks), len(job.steps)), bool)
    rows = job.matching.is_matched & (job.step != NONE)
    is_compared[job.matching.rank[rows], job.step[rows]] = True
    wait_ns = np.where(is_compared, job.waiting_ns[..., 1], np.nan)
    ordered, others = np.sort(wait_ns, axis=0), is_compared.sum(axis=0) - 1
    place = wait_ns.argsort(axis=0).argsort(axis=0)

    def of_others(position: Floats) -> Floats:
        return np.take_along_axis(ordered, (position + (position >= place)).clip(0, len(ordered) - 1), axis=0)

    late_ns = (of_others((others - 1) // 2) + of_others(others // 2)) / 2 - wait_ns
    return np.where(others > 0, late_ns, np.nan)


@memoised
def straggler(job: Job) -> Straggler | None:
    """None unless one rank is late by a noticeable part of the step, in most steps."""
    late_ns = lateness_ns(job)
    candidates = np.flatnonzero(~np.isnan(late_ns).all(axis=1))
    if not len(candidates):
        return None
    index = int(candidates[np.nanmedian(late_ns[candidates], axis=1).argmax()])
    own_ns = late_ns[index][~np.isnan(late_ns[index])]
    step_ns, delay_ns = float(mean_over_steps(job.overlap_ns.sum(axis=2))[index]), float(np.median(own_ns))
    late_steps = int((own_ns > _LEAST_SHARE_OF_STEP * step_ns).sum())
    if late_steps < _LEAST_SHARE_OF_STEPS * len(own_ns):
        return None
    worker, others = list(job.ranks)[index], candidates[candidates != index]
    usual = [_costs(job, other) for other in others[:: len(others) // _RANKS_COMPARED + 1].tolist()]
    found = causes(_costs(job, index), usual, delay_ns)
    return Straggler(worker, job.ranks[worker].rank, delay_ns, step_ns, late_steps, len(own_ns), found)


def _costs(job: Job, index: int) -> dict[Label, float]:
    return list(job.ranks.values())[index].costs.median(np.flatnonzero(job.step_columns[index] != NONE))
