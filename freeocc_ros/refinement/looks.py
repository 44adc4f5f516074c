"""How each Gaussian is drawn. Refined looks are kept apart from the map, and find their Gaussians again by place."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.core.rotations import matrix_from_quaternion, quaternion_from_matrix
from freeocc_ros.gaussians.motion import covariance_matrices
from freeocc_ros.gaussians.state import Appearance, MapState

CENTRE, LOG_SCALE, ROTATION, LOGIT, COLOUR = slice(0, 3), slice(3, 6), slice(6, 10), slice(10, 11), slice(11, 14)
"""The columns of looks, (N, 14) float32: metres, log of metres, xyzw, logit of opacity, and RGB from 0 to 1."""
COLUMNS = 14

_THINNEST_M = 1e-4
_WIDENING = 2.0  # the moments of a cell's points leave gaps between neighbours when drawn
_SAME_PLACE_VOXELS = 0.25
_SAME_COLOUR = 32


def drawn(state: MapState) -> Array:
    """The map's Gaussians, less those that are outvoted noise."""
    gaussians = state.main.gaussians
    return np.asarray(gaussians[gaussians["support"] > 0])


def anchor_poses(state: MapState) -> dict[int, Pose]:
    return {submap.id: submap.anchor_pose for submap in state.main.submaps}


def map_looks(state: MapState) -> Array:
    """A look for each of `drawn(state)`, refined if the map has been."""
    return fused_looks(drawn(state)) if state.appearance is None else starting_looks(state)[0]


def fused_looks(gaussians: Array) -> Array:
    variances, axes = np.linalg.eigh(covariance_matrices(gaussians).astype(np.float64))
    axes[..., 0] *= np.linalg.det(axes)[:, None]  # a reflection has no quaternion
    log_scales = np.log(np.maximum(variances, _THINNEST_M**2)) / 2
    rotations, colours = quaternion_from_matrix(axes), gaussians["colour"] / 255
    return np.column_stack([gaussians["mean"], log_scales, rotations, gaussians["log_odds"], colours]).astype("f4")


def starting_looks(state: MapState) -> tuple[Array, Array]:
    """Looks for `drawn(state)`, and which of them are refined. The others are widened until they meet."""
    gaussians = drawn(state)
    looks, refined = fused_looks(gaussians), np.zeros(len(gaussians), np.bool_)
    looks[:, LOG_SCALE] += np.log(_WIDENING)
    if state.appearance is not None:
        kept, fused_colours = _in_place(state.appearance, anchor_poses(state))
        rows, sources = _pair(gaussians["mean"], kept[:, CENTRE], _SAME_PLACE_VOXELS * state.voxel)
        same = np.abs(gaussians["colour"][rows].astype(int) - fused_colours[sources]).max(axis=1) <= _SAME_COLOUR
        looks[rows[same], CENTRE.stop :], refined[rows[same]] = kept[sources[same], CENTRE.stop :], True
    return looks, refined


def appearance_of(state: MapState, looks: Array, refined: Array) -> Appearance:
    """The chosen ones among looks for `drawn(state)`, in a form that outlives changes to the map."""
    gaussians, anchors = drawn(state)[refined], anchor_poses(state)
    order = np.argsort(gaussians["submap"], kind="stable")
    submaps, counts = np.unique(gaussians["submap"], return_counts=True)
    poses = np.array([anchors[submap] for submap in submaps.tolist()]).reshape(-1, 4, 4)
    return Appearance(submaps, poses, counts, looks[refined][order], gaussians["colour"][order])


def _in_place(appearance: Appearance, anchors: dict[int, Pose]) -> tuple[Array, Array]:
    """The looks and fused colours of the submaps that are still there, after every pose correction since."""
    looks, submaps = appearance.looks.copy(), appearance.submaps.tolist()
    for submap, pose, part in zip(
        submaps, appearance.anchor_poses, np.split(looks, appearance.counts.cumsum()), strict=False
    ):
        if submap in anchors and not np.array_equal(anchors[submap], pose):
            motion = anchors[submap] @ np.linalg.inv(pose)
            scale = np.cbrt(np.linalg.det(motion))
            part[:, CENTRE] = transform(motion, part[:, CENTRE])
            part[:, LOG_SCALE] += np.log(scale)
            part[:, ROTATION] = quaternion_from_matrix(
                motion[:3, :3] / scale @ matrix_from_quaternion(part[:, ROTATION])
            )
    there = np.isin(submaps, list(anchors)).repeat(appearance.counts)
    return looks[there], appearance.fused_colours[there]


def _pair(points: Array, others: Array, reach: float) -> tuple[Array, Array]:
    """Indices of the points and of their nearest others within reach. No other is given out twice."""
    from scipy.spatial import KDTree

    distances, nearest = KDTree(others, balanced_tree=False).query(points, distance_upper_bound=reach)
    rows = np.argsort(distances)[: np.isfinite(distances).sum()]
    sources, first = np.unique(nearest[rows], return_index=True)
    return rows[first], sources
