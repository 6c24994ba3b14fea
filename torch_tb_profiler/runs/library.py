"""The log directories that a server shows, kept up to date in the background."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from torch_tb_profiler.errors import ProfilerError
from torch_tb_profiler.runs.discovery import Catalog, Root, Scanner
from torch_tb_profiler.runs.store import Store
from torch_tb_profiler.runs.summaries import Summaries

logger = logging.getLogger("torch_tb_profiler")

_RESCAN_S = 4


class Library:
    def __init__(self, roots: Sequence[Root], scheduler: str | None = None) -> None:
        self.store = Store()
        self.summaries = Summaries(self.store, scheduler)
        self._scanner = Scanner(roots)
        self._catalog = Catalog()
        self._scanned = threading.Event()

    def watch(self) -> None:
        threading.Thread(target=self._keep_scanning, name="profiler-scan", daemon=True).start()
        threading.Thread(target=self._open_first, name="profiler-first", daemon=True).start()

    def catalog(self, timeout_s: float | None = None) -> Catalog:
        """Waits for the first scan. After a timeout it is empty."""
        self._scanned.wait(timeout_s)
        return self._catalog

    @property
    def is_scanning(self) -> bool:
        return not self._scanned.is_set()

    def rescan(self) -> None:
        catalog = self._scanner.scan()
        for problem in set(catalog.problems) - set(self._catalog.problems):
            logger.warning("%r", problem)
        self._catalog = catalog
        self.store.keep_only(set(catalog.files()))
        self._scanned.set()

    def _keep_scanning(self) -> None:
        while True:
            try:
                self.rescan()
            except Exception:
                logger.exception("Scanning the log directory failed")
                self._scanned.set()
            time.sleep(_RESCAN_S)

    def _open_first(self) -> None:
        """The page opens on the first profile, so that loads while the user finds their browser."""
        with suppress(ProfilerError):
            for file in self.catalog().files()[:1]:
                self.store.open(file)
