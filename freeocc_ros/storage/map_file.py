"""The map file: what it is, and how a whole one is saved and loaded."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from freeocc_ros.core.errors import UserError
from freeocc_ros.gaussians.state import FragmentScope, MapChanges, MapState
from freeocc_ros.storage.database.blobs import ZstdError
from freeocc_ros.storage.database.connection import connect, settle_journal
from freeocc_ros.storage.database.reader import read_map, read_outline
from freeocc_ros.storage.database.salvage import RowReader
from freeocc_ros.storage.database.schema import (
    APPLICATION_BYTES,
    APPLICATION_ID,
    FORMAT_VERSION,
    VERSION_BYTES,
    create_tables,
)
from freeocc_ros.storage.database.writer import Derived, MapWriter
from freeocc_ros.storage.files import check_writable, first_bytes, replacement
from freeocc_ros.storage.legacy import records
from freeocc_ros.storage.legacy.migration import load_legacy_map
from freeocc_ros.storage.surface import packed_surface, surface_of

log = logging.getLogger(__name__)


class UnreadableMapError(UserError):
    """Nothing of a map can be made out in a file."""


def is_map_file(path: Path) -> bool:
    with suppress(OSError):
        start = first_bytes(path, APPLICATION_BYTES.stop)
        return start.startswith(records.SIGNATURE) or start[APPLICATION_BYTES] == APPLICATION_ID
    return False


def check_target(path: Path) -> None:
    """A map may replace a map or an empty file, and nothing else."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not is_map_file(path):
        raise UserError(f"{path} exists and is not a map file, so it was left alone. Choose another name.")


def check_frame(path: Path, state: MapState, frame: str) -> None:
    if state.frame_id != frame:
        raise UserError(f"{path} is in the frame '{state.frame_id}'. Start with that as input.map_frame.")


def save_map(path: Path, state: MapState, derived: Derived | None = None) -> None:
    write_whole(path, state, MapWriter(), {"surface": packed_surface(surface_of(state))} | (derived or {}))


def write_whole(path: Path, state: MapState, writer: MapWriter, derived: Derived | None = None) -> None:
    check_target(path)
    scopes = [FragmentScope(None, np.array([one.id for one in part.submaps], np.int64)) for part in state.fragments]
    with replacement(path) as partial:
        with closing(connect(partial)) as connection:
            # Nobody sees this file until it is whole and on the disk.
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute("PRAGMA synchronous = OFF")
            create_tables(connection)
            writer.write(connection, MapChanges(state, scopes), derived)
        settle_journal(path)


def load_map(path: Path, features: bool = True) -> MapState:
    """Of a damaged file, all that is intact; `loss` then says what is not.

    Without `features`, the patches' embeddings are not read. Such a map is only for looking at.
    """
    with _reading(path):
        if first_bytes(path, len(records.SIGNATURE)) == records.SIGNATURE:
            return load_legacy_map(path)
        with _rows_of(path) as (file, header):
            state = read_map(file, header, features)
    if state.loss:
        log.warning("%s", describe_loss(path, state))
    return state


def load_stored(path: Path, name: str, views: bool = False) -> tuple[MapState, list[bytes]] | None:
    """Something derived that the file holds, and the map without its blocks and features."""
    with _reading(path):
        if first_bytes(path, len(records.SIGNATURE)) == records.SIGNATURE:
            return None
        with _rows_of(path) as (file, header):
            blobs = file.derived(name)
            return None if blobs is None else (read_outline(file, header, views), blobs)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot read the map {path}: {error.strerror}.") from error
    except sqlite3.Error as error:
        raise UserError(f"Cannot read the map {path}: {error}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, ZstdError) as error:
        raise UnreadableMapError(f"{path} is damaged: {error}. Use another copy of it.") from error


def describe_loss(path: Path, state: MapState) -> str:
    return f"{path} is damaged, and has lost {state.loss}. All else was read. Space in a lost block is unknown."


@contextmanager
def _rows_of(path: Path) -> Iterator[tuple[RowReader, dict[str, Any]]]:
    start = first_bytes(path, APPLICATION_BYTES.stop)
    if start[APPLICATION_BYTES] != APPLICATION_ID:
        raise UnreadableMapError(f"{path} is not a map file. Make one with `freeocc map`.")
    if (version := int.from_bytes(start[VERSION_BYTES], "big")) > FORMAT_VERSION:
        raise UserError(f"{path} has map format {version}, newer than {FORMAT_VERSION}. Upgrade freeocc_ros.")
    with ExitStack() as cleanup:
        file = RowReader(path, cleanup)
        if file.header is None:
            raise ValueError("both copies of its header are lost")
        yield file, file.header
