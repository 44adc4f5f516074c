"""The text files of dataset folders: a row a line, and `#` starts a comment."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError

_SEPARATOR = re.compile(r"[\s,;]+")


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_numbers(path: Path, columns: int, layout: str) -> tuple[list[int], Array]:
    """The line number of each row, and the (N, columns) table."""
    numbers, rows = [], []
    for number, line in _lines(path):
        try:
            row = list(map(float, line.replace(",", " ").replace(";", " ").split()))
        except ValueError:
            row = []
        if len(row) != columns:
            raise _misread(path, number, line, layout)
        numbers.append(number)
        rows.append(row)
    return numbers, np.array(rows).reshape(-1, columns)


def read_listing(path: Path) -> dict[float, Path]:
    """Image files by their stamps, in order of time."""
    files = {}
    for number, line in _lines(path):
        try:
            stamp, name = _SEPARATOR.split(line, maxsplit=1)
            # What a decimal comma leaves of the stamp must not pass for part of the name.
            if not abs(float(stamp)) < 1e11 or re.match(r"\d+[\s,;]", name):
                raise ValueError(stamp)
        except ValueError as error:
            raise _misread(path, number, line, "seconds filename") from error
        files[float(stamp)] = path.parent / name.strip("\"'").replace("\\", "/")
    if not files:
        raise UserError(f"{path} lists no images.")
    return dict(sorted(files.items()))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if content := line.partition("#")[0].strip().strip(",;"):
            yield number, content


def _misread(path: Path, number: int, line: str, layout: str) -> UserError:
    return UserError(
        f"{path}, line {number}: expected `{layout}`, found {line[:60]!r}. "
        "Save it as UTF-8 with decimal points, and start other lines with #."
    )
