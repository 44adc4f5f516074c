"""The projection against a plain statement of its maths."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.map.splats import CERTAIN, SUBVOXELS
from freeocc_ros.occupancy.devices import random_blocks
from freeocc_ros.occupancy.grid import State, VoxelGrid
from scenes.layouts import furnished_room

from ..mapping_tools import Mapper, contents

LATTICE = np.indices((18, 18, 18)).reshape(3, -1).T - 9


def plain_alphas(centres, splats):
    gap = np.maximum(np.abs(centres - (LATTICE[:, None] + 0.5)) - 0.5, 0)
    exponent = 1.702 * (gap * SUBVOXELS / splats["spread"]).sum(axis=2)
    return np.where(exponent < 2, splats["opacity"] / CERTAIN * np.exp(-exponent), 0)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_any_run_of_updates_gives_the_plain_formula(seed):
    rng, grid, held = np.random.default_rng(seed), VoxelGrid(0.05), {}
    for _ in range(5):
        update = random_blocks(rng, np.unique(rng.integers(-1, 1, (3, 3)), axis=0), rng.choice([0, 10, 100]))
        grid.apply(replace(update, free=np.full_like(update.free, 2**64 - 1)))
        grid.project()
        held |= zip(map(tuple, update.blocks), np.split(update.splats, update.counts.cumsum()[:-1]), strict=True)
    splats = np.concatenate(list(held.values()))
    centres = np.concatenate([8 * np.array(block) + own["position"] / SUBVOXELS for block, own in held.items()])
    alphas = plain_alphas(centres, splats)
    expected, voxels = 1 - np.prod(1 - alphas, axis=1), grid.likelier_than(0.0)
    places, found = (voxels["cell"] + 9) @ (18 * 18, 18, 1), np.zeros(len(LATTICE))
    found[places] = voxels["probability"]
    assert found == pytest.approx(expected, abs=1e-4)

    strongest = [alphas[place].argmax() for place in places]
    assert voxels["point"] == pytest.approx(0.05 * centres[strongest], abs=1e-6)
    assert np.array_equal(voxels["colour"], splats["colour"][strongest])
    observed = np.array([tuple(block) in held for block in LATTICE >> 3])
    states = np.select([found > 0.5, observed & (found <= 0.19)], [State.OCCUPIED, State.FREE], State.UNKNOWN)
    assert np.array_equal(grid.states(grid.centres(LATTICE)), states)


def test_changes_add_up_to_the_snapshot_and_to_the_map_projected_in_place():
    room, mapper, late = furnished_room(), Mapper(noise=True), VoxelGrid(0.05)
    in_place = VoxelGrid(mapper.gaussians.blocks)
    for pose in room.path(rate=2).poses:
        mapper.look(room.scene, pose).grid.project()
        in_place.project()
    late.apply(mapper.gaussians.snapshot())
    assert contents(late) == contents(in_place) == contents(mapper.grid)
