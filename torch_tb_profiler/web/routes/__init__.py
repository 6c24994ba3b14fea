"""Every data route: parameters in, a view's payload out. They are documented in docs/routes.md."""

from torch_tb_profiler.web.routes import diff, distributed, gpu, listing, memory, modules, profile, timeline  # noqa: F401 (importing registers them)
from torch_tb_profiler.web.routes.registry import ROUTES, Handler

__all__ = ["ROUTES", "Handler"]
