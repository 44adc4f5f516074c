"""Writes a file so that a crash or a full disk leaves the old one as it was."""

import os
import secrets
import sqlite3
import stat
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
    except sqlite3.Error as error:
        raise UserError(f"Cannot write {path}: {error}.") from error


@contextmanager
def replacement(path: Path) -> Iterator[Path]:
    """An empty file, which takes the place of `path` once it has been written and is on the disk."""
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(target.stat().st_mode | stat.S_IRUSR | stat.S_IWUSR if target.exists() else 0o666, exist_ok=False)
        try:
            yield partial
            _flush_to_disk(partial)
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        _flush_to_disk(target.parent)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with replacement(path) as partial, partial.open("wb") as stream:
        yield stream


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(count)


def fingerprint(path: Path) -> tuple[int, int, int] | None:
    """It changes when the file does. None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_writable(path: Path) -> None:
    """Fail now, rather than after the work."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise UserError(f"{path} is not a plain file. Name a file to write.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"Cannot write {path}: {folder} is not a folder that you may write to.")
