"""Bending the graph to an outside SLAM's correction."""

import dataclasses

import numpy as np

from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.core.rotations import interpolate
from freeocc_ros.slam.graph import Graph, Placements
from freeocc_ros.slam.rigid import exceeds, inverse

_REVISIT_M = 2.0
_SAME_MOMENT_S = 0.25
_NEGLIGIBLE = (0.01, 0.003)


def spread_jump(graph: Graph, node: int, motion: Pose, corrected: int) -> None:
    """Move the newest node, and share the difference among those since the place where its drift must have begun."""
    from freeocc_ros.slam.optimiser import optimise  # GTSAM takes long to load, and most runs never come here

    nodes, slack = np.arange(len(graph)), graph.slack_from(node)
    wanted = motion @ graph.poses[node]
    size = separation(graph.poses[node], wanted)[0]
    drift = np.array([slack.get(other, -np.inf) for other in range(len(graph))])
    if node == graph.fixed or size > 0.3 + 3.0 * drift.max():
        graph.move(nodes >= graph.fixed, motion)  # no drift is that large: the robot was told where it is
        return
    distances = np.linalg.norm(graph.poses[:, :3, 3] - wanted[:3, 3], axis=1)
    path = np.cumsum(np.linalg.norm(np.diff(graph.poses[::-1, :3, 3], axis=0, prepend=wanted[None, :3, 3]), axis=1))
    revisited = np.flatnonzero((distances < _REVISIT_M) & (path[::-1] > size + 2.0 * _REVISIT_M) & (drift > 0.0))
    # The latest start that can account for the jump: the last correction, or the last visit to this place.
    starts = [corrected]
    if len(revisited):
        visit = np.split(revisited, np.flatnonzero(np.diff(revisited) > 1) + 1)[-1]
        starts.append(int(visit[distances[visit].argmin()]))
    start = max((start for start in starts if drift[start] >= size and start < node), default=graph.fixed)
    graph.poses[node] = wanted
    optimise(graph, (nodes > start) & (nodes < node))
    graph.revision += 1
    _accept_as_measured(graph)
    if start in revisited:
        graph.link(start, node, 0.0)


def follow_path(graph: Graph, frames: Placements, path: Trajectory) -> bool:
    """Give each node the correction that the path shows at its time. Returns whether anything moved."""
    stamps, nodes, poses = frames.labels(), frames.nodes(), frames.poses()
    since = np.flatnonzero(np.diff(stamps, prepend=np.inf) < 0)[-1]  # the clock may have stepped back
    stamps, nodes, poses = stamps[since:], nodes[since:], poses[since:]
    order = np.argsort(path.stamps, kind="stable")
    times, motions = [], []
    for stamp, pose in zip(path.stamps[order], path.poses[order], strict=True):
        after = min(int(np.searchsorted(stamps, stamp)), len(stamps) - 1)
        before = max(after - 1, 0)
        inside = stamps[0] - 1e-3 <= stamp <= stamps[-1] + 1e-3
        if inside and np.abs(stamps[[before, after]] - stamp).min() < _SAME_MOMENT_S and np.isfinite(pose).all():
            ours = interpolate(poses[before], poses[after], _fraction(stamp, stamps[before], stamps[after]))
            times.append(stamp)
            motions.append(pose @ inverse(ours))
    if len(set(times)) < 2:
        return False
    moved = {}
    for node, first in zip(*np.unique(nodes, return_index=True), strict=True):
        after = min(int(np.searchsorted(times, stamps[first])), len(times) - 1)
        before = max(after - 1, 0)
        ends = (motions[index] @ graph.poses[node] for index in (before, after))
        moved[node] = interpolate(*ends, _fraction(stamps[first], times[before], times[after]))
    if not any(exceeds(separation(graph.poses[node], pose), _NEGLIGIBLE) for node, pose in moved.items()):
        return False
    graph.poses[list(moved)] = list(moved.values())
    graph.revision += 1
    _accept_as_measured(graph)
    return True


def _fraction(value: float, low: float, high: float) -> float:
    return min(max((value - low) / max(high - low, 1e-9), 0.0), 1.0)


def _accept_as_measured(graph: Graph) -> None:
    """So that the next jump does not undo this correction."""
    graph.edges = [dataclasses.replace(edge, offset=graph.offset(edge.first, edge.second)) for edge in graph.edges]
