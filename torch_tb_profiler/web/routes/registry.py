"""The table of routes."""

from collections.abc import Callable

from torch_tb_profiler.web.query import Query

Handler = Callable[[Query], object]
ROUTES: dict[str, Handler] = {}


def route(path: str) -> Callable[[Handler], Handler]:
    return lambda handler: ROUTES.setdefault(path, handler)
