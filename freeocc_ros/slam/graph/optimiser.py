"""Pose-graph optimisation."""

import time
from typing import Any

import gtsam
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.slam.graph.pose_graph import PoseGraph
from freeocc_ros.slam.gravity import gravity_alignment
from freeocc_ros.slam.rigid import inverse

_MAX_STEPS = 20
_HUBER = 4.0  # standard deviations, over six dimensions
_TURN = 16  # factors
_HELD = 1e-6


def optimise(graph: PoseGraph, free: Array) -> None:
    """Move the nodes of the mask `free` to fit their edges and their measured up. The others hold them in place."""
    if not free.any():
        return
    factors, values, used = gtsam.NonlinearFactorGraph(), gtsam.Values(), set(np.flatnonzero(free).tolist())
    for edge in graph.edges:
        if free[edge.first] or free[edge.second]:
            if factors.size() % _TURN == _TURN - 1:
                time.sleep(0)  # else the tracker waits 5 ms for the interpreter after each compiled call
            used |= {edge.first, edge.second}
            # GTSAM's twists apply on the right, so the edge is stated from its other end.
            noise = _robust(gtsam.noiseModel.Gaussian.Information(edge.information))
            factors.add(gtsam.BetweenFactorPose3(edge.second, edge.first, gtsam.Pose3(inverse(edge.offset)), noise))
    for node in sorted(used):
        pose, up, weight = (graph.nodes[field][node] for field in ("pose", "up", "up_weight"))
        values.insert(node, gtsam.Pose3(pose))
        if not free[node]:
            factors.add(gtsam.PriorFactorPose3(node, gtsam.Pose3(pose), gtsam.noiseModel.Isotropic.Sigma(6, _HELD)))
        elif weight:
            tilt = np.eye(6) * 1e-8
            tilt[:3, :3] += weight * (np.eye(3) - np.outer(up, up))
            level = gtsam.Pose3(gravity_alignment(pose[:3, :3] @ up, pose[:3, 3]) @ pose)
            factors.add(gtsam.PriorFactorPose3(node, level, _robust(gtsam.noiseModel.Gaussian.Information(tilt))))
    optimiser = gtsam.LevenbergMarquardtOptimizer(factors, values)
    # GTSAM holds the interpreter's lock, so it runs a step at a time and lets the tracker in between.
    for _ in range(_MAX_STEPS):
        before = optimiser.error()
        optimiser.iterate()
        if before - optimiser.error() < 1e-4 * before + 1e-3:
            break
    values = optimiser.values()
    graph.poses[free] = [values.atPose3(node).matrix() for node in np.flatnonzero(free).tolist()]
    graph.revision += 1


def _robust(noise: Any) -> Any:
    return gtsam.noiseModel.Robust.Create(gtsam.noiseModel.mEstimator.Huber.Create(_HUBER), noise)
