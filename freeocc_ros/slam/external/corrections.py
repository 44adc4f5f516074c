"""Bending the graph to an outside SLAM's correction."""

import dataclasses

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN, Trajectory
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePoses

_REVISIT_M = 2.0
_SAME_MOMENT_S = 0.25
_NEGLIGIBLE = 0.005  # metres, or radians


def beyond_drift(graph: PoseGraph, node: int, metres: float) -> bool:
    """Whether no drift could explain a jump. Then the robot was told where it is."""
    return metres > 0.3 + 3.0 * max(graph.drift_bounds(node).values())


def spread_jump(graph: PoseGraph, node: int, motion: Pose, corrected: int, pinned: int) -> None:
    """Move the newest node, and share the difference among those since the place where its drift must have begun.

    Nodes up to `pinned` stay where they are.
    """
    from freeocc_ros.slam.graph.optimiser import optimise  # GTSAM takes long to load, and most runs never come here

    nodes, bounds = np.arange(len(graph)), graph.drift_bounds(node)
    wanted = motion @ graph.poses[node]
    size = separation(graph.poses[node], wanted)[0]
    drift = np.array([bounds.get(other, -np.inf) for other in range(len(graph))])
    loose = (nodes > pinned) & (drift >= 0.0)
    if loose.sum() == 1 or beyond_drift(graph, node, size):
        graph.move(loose, motion)
        _accept_as_measured(graph)
        return
    distances = np.linalg.norm(graph.poses[:, :3, 3] - wanted[:3, 3], axis=1)
    path = np.cumsum(np.linalg.norm(np.diff(graph.poses[::-1, :3, 3], axis=0, prepend=wanted[None, :3, 3]), axis=1))
    revisited = np.flatnonzero((distances < _REVISIT_M) & (path[::-1] > size + 2.0 * _REVISIT_M) & (drift > 0.0))
    # The latest start that can account for the jump: the last correction, or the last visit to this place.
    starts = [corrected]
    if len(revisited):
        visit = np.split(revisited, np.flatnonzero(np.diff(revisited) > 1) + 1)[-1]
        starts.append(int(visit[distances[visit].argmin()]))
    start = max((start for start in starts if drift[start] >= size and start < node), default=min(bounds))
    graph.poses[node] = wanted
    optimise(graph, loose & (nodes > start) & (nodes < node))
    graph.revision += 1
    _accept_as_measured(graph)
    if start in revisited:
        graph.link(start, node, 0.0)


def follow_path(graph: PoseGraph, frames: RelativePoses, path: Trajectory) -> bool:
    """Give each node the correction that the path shows at its time. Returns whether anything moved."""
    stamps, nodes, poses = frames.labels(), frames.nodes(), frames.poses()
    ours = frames.fragments() == MAIN
    stamps, nodes, poses = stamps[ours], nodes[ours], poses[ours]
    if not ours.any():
        return False
    since = np.flatnonzero(np.diff(stamps, prepend=np.inf) < 0)[-1]  # the clock may have stepped back
    stamps, nodes, poses = stamps[since:], nodes[since:], poses[since:]
    times, rows = np.unique(path.stamps, return_index=True)
    nearby = np.searchsorted(stamps, times + _SAME_MOMENT_S) > np.searchsorted(stamps, times - _SAME_MOMENT_S)
    known = nearby & (times > stamps[0] - 1e-3) & (times < stamps[-1] + 1e-3)
    known &= np.isfinite(path.poses[rows]).all(axis=(1, 2))
    if known.sum() < 2:
        return False
    times = times[known]
    motions = path.poses[rows[known]] @ np.linalg.inv(_rigid(_blended(poses, stamps, times)))
    nodes, firsts = np.unique(nodes, return_index=True)
    moved = _rigid(_blended(motions, times, stamps[firsts]) @ graph.poses[nodes])
    if np.abs(moved - graph.poses[nodes]).max() < _NEGLIGIBLE:
        return False
    graph.poses[nodes] = moved
    graph.revision += 1
    _accept_as_measured(graph)
    return True


def _blended(matrices: Array, stamps: Array, times: Array) -> Array:
    """Linear in time, and constant beyond the ends."""
    index = np.interp(times, stamps, np.arange(len(stamps)))
    share = (index % 1.0)[:, None, None]
    return np.asarray((1.0 - share) * matrices[index.astype(int)] + share * matrices[np.ceil(index).astype(int)])


def _rigid(matrices: Array) -> Array:
    """The nearest poses, in place."""
    left, _, right = np.linalg.svd(matrices[:, :3, :3])
    matrices[:, :3, :3] = left @ right
    return matrices


def _accept_as_measured(graph: PoseGraph) -> None:
    """So that the next jump does not undo this correction."""
    graph.edges = [dataclasses.replace(edge, offset=graph.offset(edge.first, edge.second)) for edge in graph.edges]
