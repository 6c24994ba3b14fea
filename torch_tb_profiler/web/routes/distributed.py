"""The Distributed view. It covers every worker of a span."""

from torch_tb_profiler.views import distributed
from torch_tb_profiler.web.query import Query
from torch_tb_profiler.web.routes.registry import route


@route("/distributed/gpuinfo")
def _devices(query: Query) -> object:
    return distributed.devices_reply(query.job())


@route("/distributed/overlap")
def _overlap(query: Query) -> object:
    return distributed.overlap_reply(query.job(), query.flag("steps", True))


@route("/distributed/waittime")
def _wait(query: Query) -> object:
    return distributed.wait_reply(query.job(), query.flag("steps", True))


@route("/distributed/commops")
def _operations_by_worker(query: Query) -> object:
    return distributed.operations_reply(query.job())


@route("/distributed/summary")
def _summary(query: Query) -> object:
    return distributed.summary_reply(query.job())


@route("/distributed/ranks")
def _ranks(query: Query) -> object:
    return distributed.rank_table(query.job()).reply(query.paging())


@route("/distributed/operations")
def _operations(query: Query) -> object:
    return distributed.operation_table(query.job()).reply(query.paging())


@route("/distributed/bandwidth")
def _bandwidth(query: Query) -> object:
    return distributed.bandwidth_table(query.job()).reply(query.paging())


@route("/distributed/heatmap")
def _heat_map(query: Query) -> object:
    metric, job = query.choice("metric", distributed.HEAT_MAP_METRICS, "lateness"), query.job()
    return distributed.heat_map_reply(job, metric(job))
