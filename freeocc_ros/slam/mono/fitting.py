"""Fits a frame to the landmarks, and the landmarks to their keyframes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph
from freeocc_ros.slam.mono.bundle import adjust
from freeocc_ros.slam.mono.landmarks import SLOTS, Landmarks, Matches
from freeocc_ros.slam.mono.views import MonoView, inside, rays_of
from freeocc_ros.slam.rigid import from_twist, inverse, to_twist

FEWEST_MATCHES = 20
_SIGMA_PX = 0.8
_OUTLIER = 4.0  # standard deviations
_CLEARLY = 0.8  # of the cost
_FLOW_POINTS = 150
_RECALLED = 0.05  # of the typical inverse depth


@dataclass(frozen=True)
class Prior:
    pose: Pose
    information: Array


@dataclass(frozen=True)
class Fit:
    pose: Pose
    matches: Matches  # those that agree with it
    inverse_depths: Array  # of their points, with this view's word too
    cost: float
    share: float  # of the matches offered

    @property
    def usable(self) -> bool:
        return len(self.matches) >= FEWEST_MATCHES and self.share >= 0.4

    @property
    def sure(self) -> bool:
        """Enough to find a lost camera by, or to overrule odometry."""
        return len(self.matches) >= 2 * FEWEST_MATCHES and self.share >= 0.6


def flow(marks: Landmarks, before: MonoView, matches: Matches, view: MonoView, guess: Pose) -> Matches:
    """Follow some of the last frame's matches by optical flow, which reaches much further than a patch does."""
    matches = matches[np.arange(0, len(matches), 1 + len(matches) // _FLOW_POINTS)]
    directions = marks.directions(matches.points, guess)[0]
    matches, directions = matches[directions[:, 2] > 0.1], directions[directions[:, 2] > 0.1]
    if not len(matches):
        return matches
    start, expected = matches.pixels.astype(np.float32), marks.camera.project(directions).astype(np.float32)
    pixels, found, errors = cv2.calcOpticalFlowPyrLK(
        before.detail,
        view.detail,
        start,
        expected,
        winSize=(15, 15),
        maxLevel=3,
        criteria=(3, 10, 0.05),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    kept = (found[:, 0] == 1) & (errors[:, 0] < 20.0) & inside(marks.camera, pixels)
    return Matches(matches.points, pixels.astype(float))[kept]


def fit_pose(marks: Landmarks, matches: Matches, guess: Pose, prior: Prior, steps: int = 5) -> Fit:
    """A point counts along its epipolar line only as its depth is known."""
    poses, points = np.concatenate([marks.poses, [guess, prior.pose]]), marks.points[matches.points]
    observations = marks.observations_of(matches, np.arange(len(matches)), SLOTS)
    edge, free = Edge(SLOTS + 1, SLOTS, np.eye(4), prior.information), np.arange(len(poses)) == SLOTS
    bundle = adjust(poses, free, points, observations, _SIGMA_PX / marks.camera.fx, [edge], steps)
    moved = (bundle.points["inverse_depth"] - points["inverse_depth"]) * np.sqrt(points["weight"])
    errors = np.hypot(bundle.errors, moved)
    good, cost = errors < _OUTLIER, _cost(errors)
    return Fit(
        bundle.poses[SLOTS], matches[good], bundle.points["inverse_depth"][good], cost, good.sum() / max(len(good), 1)
    )


def _cost(errors: Array) -> float:
    return float(np.log1p(np.minimum(errors, 2 * _OUTLIER) ** 2).sum())


def fit_afresh(marks: Landmarks, fit: Fit, prior: Prior) -> Fit:
    """While few depths are known, a turn can pass for a step. So try poses that owe nothing to guessed depths too."""
    guesses = [fit.pose, *_two_view_poses(marks, fit.matches)]
    return min((fit_pose(marks, fit.matches, guess, prior, steps=8) for guess in guesses), key=lambda one: one.cost)


def rival_poses(marks: Landmarks, slot: int, matches: Matches) -> list[Array]:
    """Other poses for all slots, since the keyframes before a new one will have taken a turn for a step as it has.

    Each puts the new one where two-view geometry does, and moves those since its main host in proportion to their way.
    """
    if len(matches) < FEWEST_MATCHES:
        return []
    poses, host, rivals = marks.poses, _main_host(marks, matches), []
    between = marks.observers(marks.hosted(host))
    between = between[marks.nodes[between] > marks.nodes[host]]
    ways = np.linalg.norm(poses[:, :3, 3] - poses[host, :3, 3], axis=1)
    for pose in _two_view_poses(marks, matches):
        turn = to_twist(pose @ inverse(poses[slot])) * (1, 1, 1, 0, 0, 0)
        rivals.append(rival := poses.copy())
        for other, share in zip(between, np.minimum(ways[between] / max(ways[slot], 1e-9), 1.0), strict=True):
            rival[other] = from_twist(share * turn) @ poses[other]
            rival[other, :3, 3] = poses[host, :3, 3] + share * (pose[:3, 3] - poses[host, :3, 3])
    return rivals


def _main_host(marks: Landmarks, matches: Matches) -> int:
    return int(np.bincount(marks.points["host"][matches.points]).argmax())


def _two_view_poses(marks: Landmarks, matches: Matches) -> list[Pose]:
    host = _main_host(marks, matches)
    matches = matches[marks.points["host"][matches.points] == host]
    if len(matches) < FEWEST_MATCHES:
        return []
    first, second = marks.points["ray"][matches.points], rays_of(marks.camera, matches.pixels)
    tolerance, guesses = 2.0 * _SIGMA_PX / marks.camera.fx, []
    essential = cv2.findEssentialMat(first, second, np.eye(3), cv2.USAC_DEFAULT, 0.999, tolerance)[0]
    if essential is not None:
        guesses.append(cv2.recoverPose(essential[:3], first, second, np.eye(3))[1:3])
    plane = cv2.findHomography(first, second, cv2.RANSAC, tolerance)[0]
    if plane is not None:
        _, turns, steps, normals = cv2.decomposeHomographyMat(plane, np.eye(3))
        guesses += [(turn, step) for turn, step, normal in zip(turns, steps, normals, strict=True) if normal[2, 0] > 0]
    typical, poses = np.median(marks.points["inverse_depth"][matches.points]), []
    for turn, step in guesses:
        turned = np.column_stack([first, np.ones(len(first))]) @ turn.T
        along, gap = step[:2, 0] - second * step[2, 0], second * turned[:, 2:] - turned[:, :2]
        inverse_depths = (along * gap).sum(axis=1) / np.maximum((along * along).sum(axis=1), 1e-12)
        motion = np.eye(4)
        motion[:3, :3], motion[:3, 3] = turn, step[:, 0] * np.median(inverse_depths) / max(typical, 1e-6)
        poses.append(marks.poses[host] @ inverse(motion))
    return [pose for pose in poses if np.isfinite(pose).all()]


def refine(
    marks: Landmarks,
    graph: PoseGraph,
    slots: Array,
    odometry: Iterable[Edge],
    steps: int = 4,
    rivals: Sequence[Array] = (),
) -> None:
    """Adjust these keyframes and all that they see. A fragment's first and the revived ones stay where they are.

    `rivals` are other poses to start from. One wins if it ends up fitting clearly better.
    """
    rows = marks.seen_from(*slots.tolist())
    involved = np.flatnonzero(np.isin(marks.observations["point"], rows))
    observations = marks.observations[involved]
    rows, observations["point"] = np.unique(observations["point"], return_inverse=True)
    points = marks.points[rows]
    # The observations will say again what is known of each depth. A revived keyframe has lost its own.
    recalled = marks.revived[points["host"]]
    points["weight"] = np.where(
        recalled, np.minimum(points["weight"], (_RECALLED * marks.typical) ** -2), marks.typical**-2
    )
    free = np.isin(np.arange(SLOTS), slots) & (graph.nodes["parent"][marks.nodes] >= 0) & ~marks.revived
    slot_of = {node: slot for slot, node in enumerate(marks.nodes.tolist())}
    edges = [
        replace(edge, first=slot_of[edge.first], second=slot_of[edge.second])
        for edge in odometry
        if edge.first in slot_of and edge.second in slot_of and free[[slot_of[edge.first], slot_of[edge.second]]].any()
    ]
    if free.any() and free[np.union1d(points["host"], observations["camera"])].all():
        free[np.where(free, marks.nodes, len(graph)).argmin()] = False
    sigma = _SIGMA_PX / marks.camera.fx
    bundle = adjust(marks.poses, free, points, observations, sigma, edges, steps)
    for rival in rivals:
        poses = np.where(free[:, None, None], rival, marks.poses)
        start = points.copy()
        start["inverse_depth"] = adjust(poses, free & False, points, observations, sigma, steps=3).points[
            "inverse_depth"
        ]
        other = adjust(poses, free, start, observations, sigma, edges, steps)
        if _cost(other.errors) < _CLEARLY * _cost(bundle.errors):
            bundle = other
    graph.poses[marks.nodes[free]], marks.points[rows] = bundle.poses[free], bundle.points
    graph.revision += 1
    marks.observations = np.delete(marks.observations, involved[bundle.errors > _OUTLIER])
