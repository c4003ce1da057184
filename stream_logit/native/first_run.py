"""The first kernel that is missing from the cache has all of them compiled, in two processes.

Numba compiles on one core, and keeps the memory that it took.
"""

import functools
import logging
import os
import subprocess
import sys
from contextlib import ExitStack
from typing import Any

from stream_logit.native import caching

_PROGRAM = "stream_logit.service.precompile"
_PARTS = ("learners", "streams")
_MESSAGE = "compiling the kernels, which takes about half a minute on the first run only"

log = logging.getLogger(__name__)


class FillingCache(caching.Cache):
    is_filling = False
    """True in the processes that compile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (found := super().load_overload(signature, context)) or self.is_filling:
            return found
        _compile_all(caching.file_name("compiled", _PROGRAM, (), context))
        return super().load_overload(signature, context)


@functools.cache
def _compile_all(marker: str) -> None:
    """What it leaves out is compiled where it is called."""
    if any(os.path.exists(folder / marker) for folder in caching.FOLDERS):
        return
    report = log.info if log.hasHandlers() else log.warning  # Python shows the latter unasked.
    if not (folder := caching.writable_folder()):
        log.warning("every run will compile its kernels; set NUMBA_CACHE_DIR to a writable folder")
        return
    report(_MESSAGE)
    reader, writer = os.pipe()
    with ExitStack() as stack, open(reader) as shares:
        with open(writer, "w") as progress:
            processes = [stack.enter_context(_start(part, progress)) for part in _PARTS]
        percent = 0
        for share in filter(str.isdigit, map(str.strip, shares)):
            percent += int(share)
            report("compiling: %d%%", percent)
        if not any(process.wait() for process in processes):
            (folder / marker).touch()


def _start(part: str, progress: Any) -> subprocess.Popen[bytes]:
    """It prints the percent of all the work that each step was, and ends when its input closes."""
    path = os.pathsep.join([str(caching.ROOT), *filter(None, sys.path)])
    return subprocess.Popen(
        [sys.executable, "-P", "-m", _PROGRAM, part],
        stdin=subprocess.PIPE,
        stdout=progress,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
    )
