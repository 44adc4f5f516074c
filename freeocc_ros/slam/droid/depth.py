"""DROID's monocular depth, filtered by its neighbours' and given a variance."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.slam.droid.track import Track
from freeocc_ros.slam.graph.pose_graph import PoseGraph
from freeocc_ros.slam.mono.consistency import confirm
from freeocc_ros.slam.mono.sweep import DepthMap

STRIDE = 2
_WITNESSES = 3  # on each side
_FLOW_ERROR_PX = 0.5  # at DROID's image size
_CHANGED, _CHANGED_SHARE = 0.05, 0.1


def filtered_depth(track: Track, graph: PoseGraph, slot: int, usable: int) -> DepthMap:
    """Of the keyframe in a slot, going by the first `usable` slots."""
    near = [other for other in range(max(slot - _WITNESSES, 0), min(slot + _WITNESSES + 1, usable)) if other != slot]
    nodes, camera = track.nodes, track.session.camera
    offsets = [graph.offset(nodes[slot], nodes[other]) for other in near]
    # A camera that only turns has no parallax. Its depths then agree with each other, and mean nothing.
    baseline = max(float(np.linalg.norm(offset[:3, 3])) for offset in offsets)
    reduced = camera.strided(STRIDE)
    sigma = np.full((reduced.height, reduced.width), _FLOW_ERROR_PX / (camera.fx * max(baseline, 1e-6)), np.float32)

    def depth_map(index: int) -> DepthMap:
        return DepthMap(
            reduced, track.session.inverse_depth(index)[::STRIDE, ::STRIDE] / np.float32(track.scale), sigma
        )

    return confirm(depth_map(slot), [depth_map(other) for other in near], offsets)


def reduced_colour(track: Track, slot: int) -> Array:
    return cv2.resize(track.session.colour(slot), None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA)


def has_changed(before: Array, now: Array) -> bool:
    return bool(np.mean(np.abs(now - before) > _CHANGED * before) > _CHANGED_SHARE)
