"""What an analysis remembers."""

from types import SimpleNamespace

from torch_tb_profiler.analysis.core.memo import memoised


def test_each_of_eight_gpus_is_analysed_once_and_other_results_are_bounded():
    owner, devices, factors = SimpleNamespace(), [], []
    by_device = memoised(lambda _, device: devices.append(device))
    by_factor = memoised(lambda _, factor: factors.append(factor))

    for number in [*range(8), *range(8)]:
        by_device(owner, number)
        by_factor(owner, number)

    assert (len(devices), len(factors)) == (8, 16)
