"""Keeps a process's growing tables within a memory budget.

Past the budget a table lives in a temporary file that is mapped into memory. Rows are added as the camera meets new
places, so those of one submap lie together: the pages around the camera stay in memory, distant ones stay on the disk,
and reading one brings it back. No code that uses a table can tell the difference.
"""

import logging
import math
import mmap
import os
import sys
import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from freeocc_ros.core.cache import cache_folder

log = logging.getLogger(__name__)

_SMALLEST_PAGED = 2**20
_PART_BYTES = 2**25
_RELEASE_EVERY_S = 5.0


class Pager:
    def __init__(self) -> None:
        self.budget = math.inf  # bytes
        self.share = 1.0  # of the limit, where other processes hold the map too
        self._resident = 0
        self._mapped: weakref.WeakValueDictionary[int, mmap.mmap] = weakref.WeakValueDictionary()
        self._released_at = 0.0
        self._announced = False

    def limit(self, megabytes: int) -> None:
        self.budget = self.share * megabytes * 2**20

    @property
    def paged_bytes(self) -> int:
        return sum(len(mapped) for mapped in self._mappings())

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = math.prod(shape) * dtype.itemsize
        if size < _SMALLEST_PAGED:
            return np.zeros(shape, dtype)
        if self._resident + size > self.budget:
            try:
                return np.ndarray(shape, dtype, buffer=self._map_file(size))
            except OSError as error:
                log.warning("The map is past its memory budget, and stays in memory: the disk refused it (%s).", error)
        table = np.zeros(shape, dtype)
        self._count(size)
        weakref.finalize(table, self._count, -size)
        return table

    def take(self, table: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
        """A copy of some rows, which counts against the budget too."""
        return self.gather([table], [rows])

    def gather(self, tables: Sequence[NDArray[Any]], chosen: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """`take` from several tables, into one that is shaped like the first."""
        rest = taken = self.zeros((sum(map(len, chosen)), *tables[0].shape[1:]), tables[0].dtype)
        for table, rows in zip(tables, chosen, strict=True):
            own, rest = rest[: len(rows)], rest[len(rows) :]
            for part in self.in_parts(len(rows), table.strides[0]):
                table.take(rows[part], axis=0, out=own[part], mode="clip")  # the default mode copies twice
        return taken

    def in_parts(self, rows: int, row_bytes: int = 1) -> Iterator[slice]:
        """For a pass over a whole table that leaves no more than a part of it in memory."""
        step = max(_PART_BYTES // max(row_bytes, 1), 1)
        for start in range(0, rows, step):
            yield slice(start, start + step)
            if rows > step:
                self._release()

    def release_when_due(self) -> None:
        if self._mapped and time.monotonic() - self._released_at > _RELEASE_EVERY_S:
            self._release()

    def _release(self) -> None:
        """Let go of all mapped pages. Those still in use come back from the system's cache."""
        self._released_at = time.monotonic()
        for mapped in self._mappings():
            mapped.madvise(mmap.MADV_DONTNEED)

    def _mappings(self) -> list[mmap.mmap]:
        # `valuerefs` is one step, so another thread may add a table meanwhile.
        return [mapped for reference in self._mapped.valuerefs() if (mapped := reference()) is not None]

    def _count(self, size: int) -> None:
        self._resident += size

    def _map_file(self, size: int) -> mmap.mmap:
        # Not the system's temporary folder, which is often held in memory.
        folder = cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.truncate(size)
            if sys.platform == "linux":  # or a full disk would later end the process with SIGBUS
                os.posix_fallocate(file.fileno(), 0, size)
            mapped = mmap.mmap(file.fileno(), size)
        if not self._announced:
            log.info("The map is past its memory budget. Distant parts now wait on the disk, under %s.", folder)
            self._announced = True
        self._mapped[id(mapped)] = mapped
        return mapped


pager = Pager()
"""Memory belongs to the process, so it has one budget."""
