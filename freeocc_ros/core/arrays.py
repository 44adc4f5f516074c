"""Array aliases, and growth for tables whose final size is unknown."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from freeocc_ros.core.paging import pager

Array: TypeAlias = NDArray[Any]
"""Its shape and dtype are noted where it is declared."""


def with_room(table: Array, rows: int, fill: int = 0) -> Array:
    """The table itself if it has `rows` rows, else a longer copy whose new rows hold `fill`."""
    pager.release_when_due()
    if rows <= len(table):
        return table
    grown = pager.zeros((max(rows, 2 * len(table)), *table.shape[1:]), table.dtype)
    # Copying bytes is several times faster than NumPy's field-by-field copy of records.
    for part in pager.in_parts(len(table), table.strides[0]):
        grown[: len(table)][part].view(np.uint8)[...] = table[part].view(np.uint8)
    if fill:
        grown[len(table) :] = fill
    return grown
