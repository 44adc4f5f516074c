import numpy as np
import pytest

from freeocc_ros.core.frames import Viewpoint
from freeocc_ros.navigation.rooms import find_rooms
from scenes.driving.buildings import ROOM, Building
from scenes.interior import FLOOR
from scenes.layouts import corridor_loop, twin_rooms
from scenes.paths import aimed
from scenes.sensor import d435i
from test.mapping_tools import Mapper


def looking_round(scene, places, mapper=None, lift=0.0):
    mapper = mapper or Mapper(noise=True, camera=d435i(160, 120))
    error = np.eye(4)
    error[2, 3] = lift
    poses = [aimed((x, y, 1.0), yaw, 0.3) for x, y in places for yaw in np.arange(0, 6.2, 0.8)]
    return mapper.look(scene, *poses, submap=int(lift), error=error)


def share_in_the_right_room(rooms, middles, side):
    offsets = (
        np.mgrid[-side / 2 + 0.15 : side / 2 - 0.1 : 0.1, -side / 2 + 0.15 : side / 2 - 0.1 : 0.1].reshape(2, -1).T
    )
    own = rooms.at(np.insert(np.array(middles, float), 2, FLOOR, axis=1))
    assert len({0, *own}) == len(own) + 1
    return np.mean(
        [rooms.at(np.insert(offsets + at, 2, FLOOR, axis=1)) == id for at, id in zip(middles, own, strict=True)]
    )


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))])
def test_a_furnished_building_splits_at_its_doorways(seed):
    building = Building(seed, 3, 2)
    places = [
        (*(door + 0.5 * (room - door)),)
        for door in building.doors
        for room in building.rooms
        if np.abs(door - room).max() < 2.6
    ]
    rooms = find_rooms(looking_round(building.scene, places).grid)
    share = share_in_the_right_room(rooms, building.rooms, ROOM)
    print(f"{share:.1%} of the floor is in the right room")
    assert share > 0.9
    assert len(rooms.links) == len(building.doors)


def test_a_corridor_is_one_room_that_links_the_others():
    scene = twin_rooms().scene
    rooms = find_rooms(looking_round(scene, [(-1, 0), (2, 0), (4, 0), (7, 0), (0, 2.8), (6, 2.8)]).grid)
    assert share_in_the_right_room(rooms, [(0, 3), (6, 3)], 4) > 0.9
    first, second, west, east = rooms.at(np.array([(0, 3, 0), (6, 3, 0), (-2, 0, 0), (8, 0, 0)]))
    assert west == east
    assert rooms.links == {tuple(sorted((west, room))) for room in (first, second)}


def test_storeys_have_rooms_of_their_own_which_the_trail_links():
    scene = corridor_loop(12).scene
    mapper = looking_round(scene, [(0, 0), (0, 0.3), (0.3, 0.3)])
    for height in (1.0, 2.0):  # a lift
        mapper.fuse(
            np.zeros((120, 160, 3), "u1"),
            np.zeros((120, 160), "f4"),
            Viewpoint(aimed((0, 0, 1 + height), 0, 0), 0, np.eye(4)),
        )
    rooms = find_rooms(looking_round(scene, [(0, 0), (0, 0.3), (0.3, 0.3)], mapper, lift=3.0).grid)
    lower, upper = rooms.at(np.array([(0, 0, 1.0), (0, 0, 4.0)]))
    assert 0 < lower < upper
    assert (lower, upper) in rooms.links
