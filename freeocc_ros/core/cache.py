"""Files that only save time. Any of them may be deleted."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "freeocc"


def cache_path(source: Path, recipe: str, suffix: str) -> Path:
    """For what is made from a file. It changes when the file or the recipe does."""
    status = source.stat()
    key = f"{source.resolve()} {status.st_size} {status.st_mtime_ns} {recipe}"
    return cache_folder() / f"{source.stem}-{hashlib.sha256(os.fsencode(key)).hexdigest()[:16]}{suffix}"


def keep(path: Path, content: bytes) -> bool:
    """Returns whether it could be written. Another process never sees a part of it."""
    partial = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        logger.warning("Each start will be slower, since %s can't be kept: %s", path, error.strerror)
        with suppress(OSError):
            partial.unlink()
        return False
    return True
