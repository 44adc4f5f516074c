"""Small maps from a few views with true poses, and what happens to their rooms afterwards."""

import functools
from dataclasses import replace

import numpy as np

from benchmarks.localisation import mapped
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.storage.surface import surface_of
from scenes.interior import Palette, crate
from scenes.layouts import furnished_room
from scenes.paths import aimed, timed
from scenes.second_day import DAY_S, drive, first_day

ELSEWHERE = pose_from((7.0, -4.0, 0.3), (0.0, 0.0, 0.8, 0.6))


def sparse_map(scene, poses, frame=None, day=0):
    """`frame` is where the scene lies in the map."""
    frames = first_day(scene, Trajectory(timed(poses, 1.0).stamps + day * DAY_S, np.array(poses)))
    return mapped(one if frame is None else replace(one, map_pose=frame @ one.map_pose) for one in frames)


@functools.cache
def room_map(seed=0):
    room = furnished_room(seed)
    return sparse_map(room.scene, room.stops)


@functools.cache
def room_surface(seed=0):
    return surface_of(room_map(seed))


def changed_room():
    """The bin has moved, the chair has gone, and a crate has come."""
    room = furnished_room()
    room.scene.move("bin", (1.4, 0.0, 0.0))
    room.scene.remove("chair")
    room.scene.add("crate", crate(1.9, -1.3, (0.4, 0.4, 0.9), replace(Palette(5).paint(0.2), colour=(40, 60, 200))))
    return room


def turning(x, y, start, end, height=0.7):
    return drive([aimed((x, y, height), yaw, 0.25) for yaw in np.linspace(start, end, 4)])
