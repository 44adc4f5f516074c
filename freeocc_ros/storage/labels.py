"""A file of class names, one a line. A label is the index of its line, so blank lines and comments count."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.updates import UNLABELLED
from freeocc_ros.recordings.datasets.text_tables import read_text

MAX_LINES = 5000
MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class Classes:
    lines: list[str]  # empty where a line names nothing

    @property
    def names(self) -> list[str]:
        return [line for line in self.lines if line]

    def line_numbers(self, choices: Array) -> Array:
        """Indices into `names` as indices into `lines`. UNLABELLED stays."""
        numbers = [number for number, line in enumerate(self.lines) if line]
        return np.array([*numbers, UNLABELLED], np.int32).take(choices)


def read_classes(path: Path) -> Classes:
    lines = read_text(path).rstrip().split("\n", MAX_LINES)
    if len(lines) > MAX_LINES:
        raise UserError(f"{path} has more than {MAX_LINES} lines, which is the limit. Give one class name a line.")
    for number, line in enumerate(lines, 1):
        if "\0" in line or "\ufffd" in line:
            raise UserError(f"{path}, line {number}, is not UTF-8 text. Save the file as UTF-8.")
        if len(line) > MAX_NAME_LENGTH:
            raise UserError(
                f"{path}, line {number}, has over {MAX_NAME_LENGTH} characters. Give one class name a line."
            )
    classes = Classes([_name(line) for line in lines])
    if not classes.names:
        raise UserError(f"{path} names no class. Give one class name a line.")
    return classes


def _name(line: str) -> str:
    """Spreadsheets add quotes and trailing separators."""
    name = " ".join(line.split()).strip('",; ')
    return "" if name.startswith("#") else name
