import errno
import math
import os

import numpy as np
import pytest

from freeocc_ros.core import paging
from freeocc_ros.core.arrays import with_room
from freeocc_ros.core.paging import pager
from scenes.layouts import furnished_room

from ..mapping_tools import Mapper, contents


@pytest.fixture(autouse=True)
def _eager_paging(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(paging, "_RELEASE_EVERY_S", 0.0)
    yield
    pager.budget = math.inf


def test_a_map_past_its_budget_is_the_same_map(tmp_path):
    room = furnished_room()
    expected = contents(Mapper().look(room.scene, *room.stops).grid)
    assert pager.paged_bytes == 0
    mapper = Mapper({"map.memory_budget": 1}).look(room.scene, *room.stops)
    assert pager.paged_bytes > 0
    assert contents(mapper.grid) == expected
    assert list((tmp_path / "freeocc").iterdir()) == []


def test_a_full_disk_loses_nothing_and_is_reported(monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    pager.budget = 0
    assert with_room(np.arange(5), 10**6)[:6].tolist() == [0, 1, 2, 3, 4, 0]
    assert "No space left" in caplog.text
