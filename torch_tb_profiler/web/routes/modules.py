"""The Module and Lightning views."""

from torch_tb_profiler.analysis.host.flames import Stacks
from torch_tb_profiler.analysis.host.modules import module_tag
from torch_tb_profiler.trace.meanings import Tag
from torch_tb_profiler.views import modules
from torch_tb_profiler.web.query import Query
from torch_tb_profiler.web.routes.registry import route


@route("/module")
def _module(query: Query) -> object:
    scope = query.scope()
    trees = {"auto": module_tag(scope.trace), "python": Tag.MODULE, "lightning": Tag.LIGHTNING_MODULE}
    return modules.modules_reply(scope, query.choice("tree", trees | {"hooks": Tag.LIGHTNING_HOOK}, "auto"))


@route("/tree")
def _tree(query: Query) -> object:
    return modules.call_tree_reply(query.scope())


@route("/flame")
def _flame(query: Query) -> object:
    stacks = query.choice("stacks", {stacks.value: stacks for stacks in Stacks}, Stacks.MODULES.value)
    return modules.flame_reply(query.scope(), stacks, query.choice("time", {"host": False, "device": True}, "host"))
