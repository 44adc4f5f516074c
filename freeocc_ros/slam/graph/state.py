"""The slam stage's share of a map. Every pose in it hangs on a submap, so the map's anchor poses have the last word."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN, Trajectory
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.graph.database import Snapshot

NO_SUBMAP = -1
"""What a pose hangs on if nothing can move it."""

_SURROUNDINGS = np.vstack([2.0 * np.hstack([np.eye(3), -np.eye(3)]), np.ones(6)])
_SAME_SCALE = 1e-3


@dataclass(frozen=True)
class AnchoredPoses:
    poses: Array = field(default_factory=lambda: np.zeros((0, 4, 4)))  # (N, 4, 4) float64, fragment_from_camera
    fragments: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # (N,) int64
    submaps: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # (N,) int64

    @classmethod
    def of(cls, anchors: Mapping[tuple[int, int], Pose]) -> "AnchoredPoses":
        """From anchor poses by fragment and submap."""
        fragments, submaps = np.array(list(anchors), np.int64).reshape(-1, 2).T.copy()
        return cls(np.array(list(anchors.values()), float).reshape(-1, 4, 4), fragments, submaps)

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, rows: Array | slice) -> "AnchoredPoses":
        return AnchoredPoses(self.poses[rows], self.fragments[rows], self.submaps[rows])

    def __add__(self, other: "AnchoredPoses") -> "AnchoredPoses":
        columns = (self.poses, other.poses), (self.fragments, other.fragments), (self.submaps, other.submaps)
        return AnchoredPoses(*map(np.concatenate, columns))

    def following(self, old: "AnchoredPoses", new: "AnchoredPoses", tolerance: float) -> tuple["AnchoredPoses", Array]:
        """As they are once the anchors have gone from `old` to `new`, and the factor by which each one's lengths grew.

        A motion that shifts an anchor's surroundings by no more than `tolerance` is left out.
        """
        ids, in_old, in_new = np.intersect1d(old.submaps, new.submaps, return_indices=True)
        old, new, scales = old[in_old], new[in_new], np.ones(len(self))
        shifts = np.linalg.norm((new.poses - old.poses) @ _SURROUNDINGS, axis=1).max(axis=1, initial=0.0)
        moved = (shifts > tolerance) | (old.fragments != new.fragments)
        if not moved.any():
            return self, scales
        submaps = filled_in(self.submaps, self.fragments, np.isin(self.submaps, [*ids, NO_SUBMAP]))
        rows = np.flatnonzero(np.isin(submaps, ids[moved]))
        anchors = np.searchsorted(ids, submaps[rows])
        poses, fragments = self.poses.copy(), self.fragments.copy()
        poses[rows], fragments[rows] = (
            (new.poses @ np.linalg.inv(old.poses))[anchors] @ poses[rows],
            new.fragments[anchors],
        )
        scales[rows] = np.cbrt(np.linalg.det(poses[rows, :3, :3]))
        poses[:, :3, :3] /= scales[:, None, None]
        return AnchoredPoses(poses, fragments, submaps), scales


@dataclass(frozen=True)
class TrackingState:
    """The path, and the pose graph by which a later run finds itself in any part of the map."""

    stamps: Array = field(default_factory=lambda: np.zeros(0))  # (F,) float64
    frames: AnchoredPoses = field(default_factory=AnchoredPoses)  # (F) every frame that had a pose
    keyframes: AnchoredPoses = field(default_factory=AnchoredPoses)  # (K) the graph's nodes
    snapshots: list[Snapshot] = field(default_factory=list)  # (K) their views
    edges: Array = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # (E, 2) int64, rows of `keyframes`
    # (E, 6, 6) float64, of a twist in the first keyframe's axes, about the offset that the two poses have now
    information: Array = field(default_factory=lambda: np.zeros((0, 6, 6)))
    anchors: AnchoredPoses = field(default_factory=AnchoredPoses)  # of each submap, as the poses above assume them

    @property
    def trajectory(self) -> Trajectory:
        """The frames that have a pose in the map's own frame."""
        in_map = self.frames.fragments == MAIN
        return Trajectory(self.stamps[in_map], self.frames.poses[in_map])

    def within(self, parts: list[int]) -> "TrackingState":
        """Without what belongs to any other part, such as one that was dropped."""
        frames, keyframes = np.isin(self.frames.fragments, parts), np.isin(self.keyframes.fragments, parts)
        edges, rows = keyframes[self.edges].all(axis=1), np.cumsum(keyframes) - 1
        path, graph = (self.stamps[frames], self.frames[frames]), (rows[self.edges[edges]], self.information[edges])
        snapshots = list(itertools.compress(self.snapshots, keyframes))
        return TrackingState(*path, self.keyframes[keyframes], snapshots, *graph, self.anchors)

    def following(self, anchors: AnchoredPoses, tolerance: float) -> "TrackingState":
        """In step with a map whose submaps have these anchors, which may know of a correction more or less."""
        keyframes, scales = self.keyframes.following(self.anchors, anchors, tolerance)
        snapshots = [
            snapshot if abs(scale - 1.0) < _SAME_SCALE else snapshot.scaled(scale)
            for snapshot, scale in zip(self.snapshots, scales.tolist(), strict=True)
        ]
        frames = self.frames.following(self.anchors, anchors, tolerance)[0]
        return replace(self, frames=frames, keyframes=keyframes, snapshots=snapshots, anchors=anchors)


def filled_in(values: Array, groups: Array, known: Array) -> Array:
    """Each value that is not known becomes that of the nearest known row of its group, if there is one."""
    values = values.copy()
    for group in np.unique(groups[~known]):
        sources, gaps = np.flatnonzero(known & (groups == group)), np.flatnonzero(~known & (groups == group))
        if len(sources):
            values[gaps] = values[sources[np.searchsorted((sources[:-1] + sources[1:]) / 2, gaps)]]
    return values
