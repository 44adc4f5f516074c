"""Umeyama's alignment of estimated camera centres to true ones."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.poses import Pose, transform

_SAME_STAMP_S = 0.02
_NARROWEST_PATH_M = 0.05


@dataclass(frozen=True)
class Alignment:
    true_from_map: Pose  # its rotation block carries the scale
    scale: float
    error: float  # root mean square distance between the aligned centres, in metres
    poses: int


def align(estimate: Trajectory, truth: Trajectory, with_scale: bool) -> Alignment:
    """The true stamps must rise."""
    nearest = np.searchsorted((truth.stamps[:-1] + truth.stamps[1:]) / 2, estimate.stamps)
    paired = np.abs(truth.stamps[nearest] - estimate.stamps) <= _SAME_STAMP_S
    if not paired.any():
        raise UserError("No frame has both an estimated and a true pose, so the map can't be aligned.")
    given, wanted = estimate.poses[paired], truth.poses[nearest[paired]]
    source, target = (poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (given, wanted))
    covariance = target.T @ source / len(source)
    spreads = np.sqrt(np.abs(np.linalg.eigvalsh(target.T @ target / len(target))))
    evidence = covariance
    if spreads[1] < _NARROWEST_PATH_M:
        # Centres on a line or on one spot leave a turn open, which the cameras' own axes settle.
        axes = (wanted[:, :3, :3] @ given[:, :3, :3].transpose(0, 2, 1)).mean(axis=0)
        evidence = axes if spreads[2] < _NARROWEST_PATH_M else covariance + 0.1 * np.linalg.norm(covariance) * axes
    left, _, right = np.linalg.svd(evidence)
    rotation = left @ np.diag([1.0, 1.0, np.linalg.det(left @ right)]) @ right

    scale = 1.0
    if with_scale:
        if spreads[2] < _NARROWEST_PATH_M or not source.any():
            raise UserError("The camera hardly moves, so the scale of a map without depth can't be found.")
        scale = float(np.vdot(rotation, covariance) / np.square(source).sum(axis=1).mean())
    motion = np.eye(4)
    motion[:3, :3] = scale * rotation
    motion[:3, 3] = (wanted[:, :3, 3] - transform(motion, given[:, :3, 3])).mean(axis=0)
    misses = transform(motion, given[:, :3, 3]) - wanted[:, :3, 3]
    return Alignment(motion, scale, float(np.sqrt(np.square(misses).sum(axis=1).mean())), len(given))
