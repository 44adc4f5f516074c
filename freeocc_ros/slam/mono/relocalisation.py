"""Reference keyframes, by which a lost camera or a later run finds itself."""

import cv2
import numpy as np

from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.alignment.features import detect
from freeocc_ros.slam.alignment.pyramid import Level
from freeocc_ros.slam.alignment.sparse import match
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.references import Reference, References
from freeocc_ros.slam.mono.landmarks import NO_MATCHES, Landmarks
from freeocc_ros.slam.mono.views import MonoView, reprojected

_REACH_PX = 7  # how far around a corner its depth is taken to hold
_CANDIDATES = 3
_MIN_INLIERS = 20
_RECALLED_SIGMA = 0.03


def remember(marks: Landmarks, references: References, slot: int) -> None:
    points = marks.points_of(slot)
    depth = np.zeros(marks.images[slot].shape, np.float32)
    for (u, v), z in zip(
        np.rint(marks.camera.project(points)).astype(int).tolist(), points[:, 2].tolist(), strict=True
    ):
        cv2.circle(depth, (u, v), _REACH_PX, (z,), -1)
    if len(points) >= _MIN_INLIERS:
        references.add(int(marks.nodes[slot]), Reference(Snapshot.of(Level(marks.camera, marks.images[slot], depth))))


def recognise(references: References, view: MonoView, among: list[int]) -> list[tuple[int, Pose]]:
    """Nodes whose features agree on a pose for the view, with that node_from_view."""
    if not among:
        return []
    # Only the known side of a match needs true depth.
    features = detect(Level(view.camera, view.grey, np.zeros(view.grey.shape, np.float32)))
    found = [
        (node, match(references.by_node[node].features, features))
        for node in references.most_alike(features, among, _CANDIDATES)
    ]
    return [(node, rough.offset) for node, rough in found if rough and rough.inliers >= _MIN_INLIERS]


def revive(marks: Landmarks, references: References, node: int) -> int:
    """The slot of a reference keyframe, which takes one again if it has lost its own."""
    if node in marks.nodes:
        return marks.slot_of(node)
    level, camera = references.by_node[node].snapshot.level(), marks.camera
    depth = reprojected(level.depth, level.camera, camera, cv2.INTER_NEAREST)
    slot = marks.add(node, reprojected(level.grey, level.camera, camera), NO_MATCHES)
    marks.revived[slot], rows = True, marks.hosted(slot)
    u, v = np.rint(marks.points["ray"][rows] * (camera.fx, camera.fy) + (camera.cx, camera.cy)).astype(int).T
    marks.points["inverse_depth"][rows] = 1.0 / np.maximum(depth[v, u], 1e-3)
    marks.points["weight"][rows] = (depth[v, u] / _RECALLED_SIGMA) ** 2
    if len(known := marks.hosted(slot)):
        marks.typical = float(np.median(marks.points["inverse_depth"][known]))
    return slot
