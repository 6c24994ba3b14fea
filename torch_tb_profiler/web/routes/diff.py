"""The Diff view. The parameters of the new profile begin with `exp_`."""

import re

from torch_tb_profiler.analysis.diff.changes import Subject
from torch_tb_profiler.errors import UsageError
from torch_tb_profiler.views import diff
from torch_tb_profiler.web.query import Query
from torch_tb_profiler.web.routes.registry import route


def _node(query: Query, path: list[int]) -> object:
    return diff.node_reply(query.scope(), query.scope("exp_"), path, query.paging(), with_aggs=query.flag("aggs", True))


@route("/diff")
def _root(query: Query) -> object:
    return _node(query, [])


@route("/diffnode")
def _below_root(query: Query) -> object:
    if not re.fullmatch(r"0(-[0-9]{1,9}){0,1000}", path := query.text("path")):
        raise UsageError(f"path: expected child indices such as 0-2-1, not {path!r}")
    return _node(query, [int(index) for index in path.split("-")[1:]])


@route("/diff/summary")
def _summary(query: Query) -> object:
    return diff.summary_reply(query.scope(), query.scope("exp_"), query.count("limit") or 8)


@route("/diff/changes")
def _changes(query: Query) -> object:
    subject = query.choice("by", {subject.value: subject for subject in Subject}, Subject.OPERATOR.value)
    return diff.change_table(query.scope(), query.scope("exp_"), subject).reply(query.paging())
