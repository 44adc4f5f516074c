"""The sparse map that a monocular camera tracks: a bounded set of keyframes, and the corners that each first saw."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.graph.pose_graph import PoseGraph
from freeocc_ros.slam.mono.bundle import OBSERVATION, POINT
from freeocc_ros.slam.mono.patches import RADIUS, align_patches
from freeocc_ros.slam.mono.views import FIRST_GUESS_M, MonoView, find_corners, inside, rays_of
from freeocc_ros.slam.rigid import inverse

SLOTS = 64
EMPTY = -1
_KEY_STEP, _KEY_TURN = 0.07, math.radians(10.0)  # between keyframes; the step is a share of the typical depth
_PER_SLOT = 400
_SPACING_PX = 9
_LEAST_CORRELATION = 0.8
_SOLID = 0.1  # the share of its inverse depth to which a point is known
_FURTHEST_STRETCH = 1.7


@dataclass(frozen=True)
class Matches:
    points: Array  # (N,) rows of `Landmarks.points`
    pixels: Array  # (N, 2)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, kept: Array) -> "Matches":
        return Matches(self.points[kept], self.pixels[kept])


NO_MATCHES = Matches(np.zeros(0, int), np.zeros((0, 2)))


class Landmarks:
    """Keyframes sit in slots, and `host` and `camera` fields name slots. A point of weight 0 is no point."""

    def __init__(self, graph: PoseGraph, camera: Camera) -> None:
        self.camera = camera
        self.typical = 1.0 / FIRST_GUESS_M  # the median inverse depth, of late
        self.nodes = np.full(SLOTS, EMPTY)
        self.revived = np.zeros(SLOTS, bool)  # from a reference keyframe: it has depths, but not their observations
        self.points = np.zeros(SLOTS * _PER_SLOT, POINT)
        self.observations = np.zeros(0, OBSERVATION)
        self.images = np.zeros((SLOTS, camera.height, camera.width), np.uint8)
        self._halves = np.zeros((SLOTS, (camera.height + 1) // 2, (camera.width + 1) // 2), np.uint8)
        self._graph = graph
        self._used = np.zeros(SLOTS, int)
        self._clock = 0

    @property
    def poses(self) -> Array:
        return np.asarray(self._graph.poses[self.nodes])

    def add(self, node: int, grey: Array, matches: Matches) -> int:
        """A keyframe takes the slot longest unused. Its new corners lie between its matches, at the typical depth."""
        slot = int(self._used.argmin())
        hosts = self.observations["point"] // _PER_SLOT
        self.observations = self.observations[(self.observations["camera"] != slot) & (hosts != slot)]
        matches = matches[matches.points // _PER_SLOT != slot]
        self.observe(slot, matches)
        self.nodes[slot], self.images[slot], self._halves[slot] = node, grey, cv2.pyrDown(grey)
        self.revived[slot] = False
        self.touch(np.array([slot]))

        room = np.zeros_like(grey)
        room[RADIUS + 2 : -RADIUS - 2, RADIUS + 2 : -RADIUS - 2] = 1
        for u, v in np.rint(matches.pixels).astype(int).tolist():
            cv2.circle(room, (u, v), _SPACING_PX, (0,), -1)
        corners = find_corners(grey, grey, _PER_SLOT, _SPACING_PX, room > 0)
        self.points["weight"][self.hosted(slot)] = 0.0
        fresh = self.points[slot * _PER_SLOT :][: len(corners)]
        fresh["host"], fresh["ray"] = slot, rays_of(self.camera, corners)
        fresh["inverse_depth"], fresh["weight"] = self.typical, self.typical**-2
        return slot

    def slot_of(self, node: int) -> int:
        return int(np.argmax(self.nodes == node))

    def observe(self, slot: int, matches: Matches) -> None:
        self.observations = np.concatenate([self.observations, self.observations_of(matches, matches.points, slot)])

    def nearest(self, pose: Pose, node: int) -> tuple[Array, Array]:
        """The slots of a node's fragment, nearest to a pose first, and their distances: 1 calls for a new keyframe."""
        fragments = self._graph.fragments
        slots = np.flatnonzero((self.nodes != EMPTY) & (fragments[self.nodes] == fragments[node]))
        poses = self.poses[slots]
        steps = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1) * self.typical
        turns = np.arccos(np.clip(poses[:, :3, 2] @ pose[:3, 2], -1.0, 1.0))
        gaps = np.hypot(steps / _KEY_STEP, turns / _KEY_TURN)
        order = np.argsort(gaps, kind="stable")
        return slots[order], gaps[order]

    def guess_depths(self, rows: Array, inverse_depths: Array) -> None:
        """Young points are looked for at the depth last seen. Only keyframes make them surer."""
        young = ~self.solid(rows)
        self.points["inverse_depth"][rows[young]] = inverse_depths[young]

    def stretch(self, slot: int, factor: float) -> None:
        """Multiply the depths that a keyframe hosts."""
        rows = self.hosted(slot)
        self.points["inverse_depth"][rows] /= factor
        self.points["weight"][rows] *= factor**2

    def touch(self, slots: Array) -> None:
        self._clock += 1
        self._used[slots] = self._clock

    def hosted(self, *slots: int) -> Array:
        rows = (np.array(slots, int)[:, None] * _PER_SLOT + np.arange(_PER_SLOT)).ravel()
        return np.asarray(rows[self.points["weight"][rows] > 0])

    def seen_from(self, *slots: int) -> Array:
        observed = self.observations["point"][np.isin(self.observations["camera"], slots)]
        return np.union1d(self.hosted(*slots), observed)

    def observers(self, rows: Array) -> Array:
        return np.unique(self.observations["camera"][np.isin(self.observations["point"], rows)])

    def solid(self, rows: Array) -> Array:
        """A mask of the points whose depth is known."""
        points = self.points[rows]
        return np.asarray(points["weight"] * (_SOLID * points["inverse_depth"]) ** 2 > 1.0)

    def observations_of(self, matches: Matches, points: Array, camera: int) -> Array:
        observations = np.zeros(len(matches), OBSERVATION)
        observations["point"], observations["camera"], observations["ray"] = (
            points,
            camera,
            rays_of(self.camera, matches.pixels),
        )
        return observations

    def matches_of(self, slot: int) -> Matches:
        rows = self.seen_from(slot)
        directions = self.directions(rows, self.poses[slot])[0]
        ahead = directions[:, 2] > 0.1
        return Matches(rows[ahead], self.camera.project(directions[ahead]))

    def points_of(self, slot: int) -> Array:
        """(N, 3), in a keyframe's axes, of the points ahead of it that it sees and whose depth is known."""
        points = self.positions(self.seen_from(slot), self.poses[slot])
        return np.asarray(points[points[:, 2] > 0.1 * np.linalg.norm(points, axis=1)])

    def positions(self, rows: Array, pose: Pose) -> Array:
        """(N, 3), in a camera's axes, of those among the points whose depth is known."""
        rows = rows[self.solid(rows)]
        return np.asarray(self.directions(rows, pose)[0] / self.points["inverse_depth"][rows, None])

    def directions(self, rows: Array, pose: Pose) -> tuple[Array, Array]:
        """The points in a camera's axes, times their inverse depths so that infinity is no special case.

        Also the (N, 3, 3) rotations from their hosts' axes.
        """
        points = self.points[rows]
        motions = (inverse(pose) @ self.poses)[points["host"]]
        ends = np.column_stack([points["ray"], np.ones(len(rows)), points["inverse_depth"]])
        return np.einsum("nij,nj->ni", motions[:, :3], ends), motions[:, :3, :3]

    def search(self, view: MonoView, pose: Pose, rows: Array) -> Matches:
        """Look for points near where a pose puts them; of those that crowd together, only for the best known."""
        camera = self.camera
        directions, rotations = self.directions(rows, pose)
        depths = directions[:, 2]
        pixels = camera.project(np.column_stack([directions[:, :2], np.maximum(depths, 1e-3)]))
        alike = (depths < _FURTHEST_STRETCH) & (depths > 1.0 / _FURTHEST_STRETCH) & (rotations[:, 2, 2] > 0.7)
        order = np.flatnonzero(alike & inside(camera, pixels, RADIUS + 1))
        order = order[np.argsort(-self.points["weight"][rows[order]], kind="stable")]
        cells = (pixels[order] // (_SPACING_PX - 2)) @ (1, camera.width)
        chosen = order[np.unique(cells, return_index=True)[1]]

        rows, pixels, turns, focal = rows[chosen], pixels[chosen], rotations[chosen], np.array([camera.fx, camera.fy])
        steps = turns[:, :2, :2] - rays_of(camera, pixels)[:, :, None] * turns[:, 2:, :2]
        warps = np.linalg.inv(steps * focal[:, None] / focal) * depths[chosen, None, None]
        slots, origins = rows // _PER_SLOT, self.points["ray"][rows] * focal + (camera.cx, camera.cy)
        rough = pixels / 2.0
        align_patches(self._halves, cv2.pyrDown(view.grey), slots, origins / 2.0, warps, rough)
        pixels = 2.0 * rough
        scores = align_patches(self.images, view.grey, slots, origins, warps, pixels)
        return Matches(rows, pixels)[scores > _LEAST_CORRELATION]
