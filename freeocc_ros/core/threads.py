"""Work that gets only the time which mapping leaves."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor


def background_worker(niceness: int) -> ThreadPoolExecutor:
    """On Linux a priority belongs to one thread, and to those that it starts."""

    def stand_back() -> None:
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + niceness)

    return ThreadPoolExecutor(1, initializer=stand_back)
