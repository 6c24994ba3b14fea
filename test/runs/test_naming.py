import pytest
from scanning import Rescanner

from torch_tb_profiler.runs.discovery import Root
from torch_tb_profiler.runs.naming import parse_name, rank_in_name


@pytest.mark.parametrize(
    ("file_name", "worker", "rank"),
    [
        ("node-3.lab.org_4121.1712000000123456789.pt.trace.json", "node-3.lab.org_4121", None),
        ("frank_4121.1619499959628.pt.trace.json.gz", "frank_4121", None),
        ("rank12.pt.trace.json", "rank12", 12),
        ("Rank_3.json", "Rank_3", 3),
        ("trace.json", "trace", None),
        ("libkineto_activities_77.json", "libkineto_activities_77", None),
        # vLLM
        ("8f3a-rank-2.1712.pt.trace.json.gz", "8f3a-rank-2", 2),
        ("warm_dp0_pp1_tp3_dcp0_ep0_rank7.1712.pt.trace.json.gz", "warm_dp0_pp1_tp3_dcp0_ep0_rank7", 7),
        ("host_12.async_llm.1712.pt.trace.json.gz", "host_12.async_llm", None),
        # SGLang
        ("1712.53-TP-3.trace.json.gz", "TP-3", 3),
        ("warm-1712.53-TP-3-EP-1-DECODE.trace.json.gz", "TP-3-EP-1", 3),
        ("1712.53-TP-0-DP-1-PP-1.trace.json.gz", "TP-0-DP-1-PP-1", None),
        ("bs_32_rank5.json.gz", "rank5", 5),
        # torchtitan
        ("rank10_trace.json.gz", "rank10", 10),
        # Lightning
        ("fit-[Strategy]SingleDeviceStrategy.training_step.1712.pt.trace.json", "fit", None),
        ("fit-perf-1-[LightningModule]Net.optimizer_step.1712.pt.trace.json", "fit-perf-1", 1),
        ("validate-2-validation_step.1712.pt.trace.json", "validate-2", 2),
        ("fit-0-optimizer_step_with_closure_0.1712.pt.trace.json", "fit-0", 0),
    ],
)
def test_a_name_gives_the_worker_and_its_rank(file_name, worker, rank):
    assert parse_name(file_name).worker == worker
    assert rank_in_name(worker) == rank


@pytest.fixture
def grouped(logs, write):
    def spans_by_worker(*names):
        for name in names:
            write(f"run/{name}")
        run = Rescanner([Root(str(logs))]).scan().run("run")
        return [(worker, span, file.name) for worker, spans in run.items() for span, file in spans.items()]

    return spans_by_worker


def test_workers_and_spans_sort_naturally_and_each_worker_counts_its_own(grouped):
    assert grouped("rank10.7.pt.trace.json", "rank2.1000.pt.trace.json", "rank2.999.pt.trace.json", "rank2.json") == [
        ("rank2", "1", "rank2.999.pt.trace.json"),
        ("rank2", "2", "rank2.1000.pt.trace.json"),
        ("rank2", "default", "rank2.json"),
        ("rank10", "1", "rank10.7.pt.trace.json"),
    ]


def test_a_capture_is_the_same_span_on_every_rank(grouped):
    assert grouped("7-TP-0-DECODE.trace.json.gz", "7-TP-0-EXTEND.trace.json.gz", "7-TP-1-EXTEND.trace.json.gz") == [
        ("TP-0", "1", "7-TP-0-DECODE.trace.json.gz"),
        ("TP-0", "2", "7-TP-0-EXTEND.trace.json.gz"),
        ("TP-1", "2", "7-TP-1-EXTEND.trace.json.gz"),
    ]


def test_an_unpacked_copy_shifts_no_span(grouped):
    assert grouped("a.5.pt.trace.json", "a.5.pt.trace.json.gz", "a.6.pt.trace.json.gz") == [
        ("a", "1", "a.5.pt.trace.json"),
        ("a", "1 (2)", "a.5.pt.trace.json.gz"),
        ("a", "2", "a.6.pt.trace.json.gz"),
    ]
