"""Writes a file so that a crash or a full disk leaves the old one as it was."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from freeocc_ros.core.errors import UserError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` once all of them are on the disk."""
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as stream:
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                yield stream
                flush_to_disk(stream)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def flush_to_disk(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())


def check_writable(path: Path) -> None:
    """Fail now, rather than after the work."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise UserError(f"{path} is not a plain file. Name a file to write.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"Cannot write {path}: {folder} is not a folder that you may write to.")
