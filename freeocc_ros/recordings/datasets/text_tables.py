"""The text files of dataset folders: a row a line, and `#` starts a comment."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError

log = logging.getLogger(__name__)

_COMMENT = re.compile(r"#(?!N/A|(REF|VALUE|NUM|DIV/0)!|NAME\?).*")  # a spreadsheet's error must not hide its row
_SEPARATOR = re.compile(r"[\s,;]+")


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_rows(path: Path, layout: str, lengths: Collection[int] = ()) -> Iterator[tuple[int, list[float]]]:
    """The number of each line, and the numbers on it: as many as one of `lengths`, if that is given."""
    for number, line in _lines(path):
        try:
            row = list(map(float, re.sub(r'[,;\[\]"]', " ", line).split()))
        except ValueError as error:
            raise _misread(path, number, line, layout) from error
        if lengths and len(row) not in lengths:
            raise _misread(path, number, line, layout)
        yield number, row


def read_numbers(path: Path, columns: int, layout: str) -> tuple[list[int], Array]:
    """The line number of each row, and the (N, columns) table."""
    rows = dict(read_rows(path, layout, [columns]))
    return list(rows), np.array(list(rows.values())).reshape(-1, columns)


def read_listing(path: Path) -> dict[float, Path]:
    """Image files by their stamps, in order of time."""
    return _by_stamp(path, _lines(path), "seconds filename")


def read_associations(path: Path, depth: bool) -> dict[float, Path]:
    """One stream of a listing of pairs. Colour comes first, unless the names say otherwise."""
    layout, entries = "seconds colour-file seconds depth-file", []
    for number, line in _lines(path):
        if len(fields := _SEPARATOR.split(line)) != 4:
            raise _misread(path, number, line, layout)
        first = depth == ("depth" in fields[1].lower() and "depth" not in fields[3].lower())
        entries.append((number, " ".join(fields[:2] if first else fields[2:])))
    return _by_stamp(path, entries, layout)


def check_repeats(path: Path, stamps: int, entries: int) -> None:
    """Refuse a file that has far fewer stamps than different entries."""
    if entries - stamps > max(1, entries // 4):
        raise UserError(
            f"{path} has only {stamps} different stamps for {entries} entries. "
            "If they have lost their decimals, as in a spreadsheet, write the file again with them."
        )


def _by_stamp(path: Path, lines: Iterable[tuple[int, str]], layout: str) -> dict[float, Path]:
    entries = set()
    for number, line in lines:
        try:
            stamp, name = _SEPARATOR.split(line, maxsplit=1)
            # What a decimal comma leaves of the stamp must not pass for part of the name.
            if not abs(float(stamp)) < 1e11 or re.match(r"\d+[\s,;]", name):
                raise ValueError(stamp)
        except ValueError as error:
            raise _misread(path, number, line, layout) from error
        entries.add((float(stamp), path.parent / name.strip("\"'").replace("\\", "/")))
    files = dict(sorted(entries))
    if not files:
        raise UserError(f"{path} lists no images.")
    check_repeats(path, len(files), len(entries))
    if len(files) < len(entries):
        log.warning("Skipping %d images in %s that repeat a stamp.", len(entries) - len(files), path)
    return files


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if content := _COMMENT.sub("", line).strip().strip(",;"):
            yield number, content


def _misread(path: Path, number: int, line: str, layout: str) -> UserError:
    return UserError(
        f"{path}, line {number}: expected `{layout}`, found {line[:60]!r}. "
        "Save it as UTF-8 with decimal points, and start other lines with #."
    )
