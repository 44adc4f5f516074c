import numpy as np
import pytest

from freeocc_ros.core.packing import pack
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.gaussians.patches import PatchTable
from freeocc_ros.nodes.transport import splitting
from freeocc_ros.occupancy.grid import State, VoxelGrid
from scenes.layouts import furnished_room
from test.mapping_tools import Mapper, contents


@pytest.fixture(scope="module")
def mapper():
    room = furnished_room()
    return Mapper().look(room.scene, *room.stops[:10])


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(splitting, "PART_BYTES", 100_000)


def test_the_parts_add_up_to_the_map_and_no_obstacle_is_free_meanwhile(mapper):
    grid, parts = VoxelGrid(0.05), splitting.split_gaussians(mapper.gaussians.snapshot())
    assert len(parts) > 3
    for part in parts:
        grid.apply(part)
        assert State.FREE not in grid.states(mapper.grid.occupied()["point"])
    assert contents(grid) == contents(mapper.grid)
    assert np.array_equal(grid.trail, mapper.grid.trail)


def test_only_the_first_part_of_the_patches_replaces_the_old_ones():
    codes, ones = np.random.default_rng(0).integers(-99, 99, (500, 768), np.int8), np.ones(500, np.float32)
    whole = PatchTable(0.05, PatchUpdate("model", True, np.arange(500, dtype=np.int32), codes, ones, ones)).snapshot()
    parts = splitting.split_patches(whole)
    assert [part.complete for part in parts] == [True, False, False, False]
    columns = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("ids", "codes", "scales", "weights")
    )
    assert pack(PatchUpdate("model", True, *columns)) == pack(whole)
