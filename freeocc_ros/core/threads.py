"""Work on other threads."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_WORTH_S = 1e-4  # the least work for which a thread is woken
_helpers = ThreadPoolExecutor(64)


def background_worker(niceness: int) -> ThreadPoolExecutor:
    """It gets only the time that mapping leaves. On Linux a priority belongs to a thread and those that it starts."""

    def stand_back() -> None:
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + niceness)

    return ThreadPoolExecutor(1, initializer=stand_back)


def in_parallel(
    loop: Callable[..., None], seconds: float, *arguments: Any, meanwhile: Callable[[], None] = lambda: None
) -> None:
    """Run a compiled loop here and on idle cores. Its first argument is a counter, from which it claims its work.

    `seconds` is a rough estimate of that work. This thread joins in after `meanwhile`. A helper that has not started by
    the end is not waited for.
    """
    counter = np.zeros(1, np.int64)
    helpers = [_helpers.submit(loop, counter, *arguments) for _ in range(min(CORES, int(seconds / _WORTH_S)) - 1)]
    try:
        meanwhile()
        loop(counter, *arguments)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
