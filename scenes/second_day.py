"""A place that was mapped once, as another robot finds it later."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.core.poses import Pose
from scenes.film import film
from scenes.paths import glide
from scenes.scene import Box, Scene
from scenes.sensor import d435i

CAMERA = d435i(212, 120)
DAY_S = 86_400.0
FURNITURE = ("table", "chair", "cabinet", "crate", "sofa", "bin")

_ODOMETRY_ORIGIN = np.array([[0.6, -0.8, 0, 7], [0.8, 0.6, 0, -3], [0, 0, 1, 0], [0, 0, 0, 1]])


@dataclass(frozen=True)
class Move:
    name: str
    before: Box
    after: Box


def drive(stops: Sequence[Pose]) -> Trajectory:
    """Briskly, at five frames a second."""
    return glide(stops, rate=5.0, speed=0.7, turn_rate=1.0)


def first_day(scene: Scene, path: Trajectory, seed: int = 0) -> Iterator[Frame]:
    """With true poses."""
    return film(scene, path, CAMERA, noise=True, seed=seed)


def later_day(scene: Scene, path: Trajectory, day: int = 1) -> Iterator[Frame]:
    """With odometry that drifts by 2% from an origin of its own, and in dimmer light that falls off to one side."""
    light = np.linspace(0.45, 0.8, CAMERA.width, dtype=np.float32)[:, None]
    for frame in film(scene, path, CAMERA, noise=True, map_pose=False, odometry_drift=0.02, seed=day):
        colour, odometry = (frame.colour * light).astype(np.uint8), _ODOMETRY_ORIGIN @ frame.odometry_pose
        yield replace(frame, stamp=frame.stamp + day * DAY_S, colour=colour, odometry_pose=odometry)


def move_furniture(scene: Scene, share: float, ways: Array, rng: np.random.Generator) -> list[Move]:
    """Each piece goes 0.3 to 2.5 m, to a spot that is clear of all else and of the (N, 2) places where robots drive."""
    names = [name for name in scene.boxes() if any(kind in name for kind in FURNITURE)]
    moves = []
    for name in rng.permutation(names)[: round(share * len(names))].tolist():
        before, piece = scene.box(name), scene.remove(name)
        low, high = scene.mesh.triangles.min(axis=1), scene.mesh.triangles.max(axis=1)
        scene.add(name, piece)
        standing = (high[:, 2] > before.low[2] + 0.05) & (low[:, 2] < before.high[2])
        low, high = np.vstack([low[standing, :2], ways - 0.4]), np.vstack([high[standing, :2], ways + 0.4])
        walls = len(low) - len(ways)
        for angle, metres in zip(rng.uniform(0, 2 * np.pi, 200), rng.uniform(0.3, 2.5, 200), strict=True):
            shift = metres * np.array([np.cos(angle), np.sin(angle), 0.0])
            after = Box(before.low + shift, before.high + shift)
            swept = Box(np.minimum(before.low, after.low), np.maximum(before.high, after.high))
            if not (_meets(after, low, high) or _meets(swept, low[:walls], high[:walls])):
                scene.move(name, shift)
                moves.append(Move(name, before, after))
                break
    return moves


def _meets(box: Box, low: Array, high: Array) -> bool:
    return bool(((box.low[:2] < high) & (box.high[:2] > low)).all(axis=1).any())
