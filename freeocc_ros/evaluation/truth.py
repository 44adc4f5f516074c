"""Ground truth from clean depth, true poses and class images. A voxel that no frame observed is in neither set."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.poses import transform
from freeocc_ros.evaluation.labelled_folder import LabelledFolder, LabelledFrame
from freeocc_ros.map.index import CellIndex
from freeocc_ros.storage.labels import MAX_LINES, Classes

VOXEL_M = 0.08
MAX_RANGE_M = 5.0

_NEAREST_M = 0.2
_FEWEST_POINTS = 3
_MOST_VOXELS_IN_VIEW = 2**28
_BALLOT = MAX_LINES + 1


@dataclass(frozen=True)
class Truth:
    voxel: float
    occupied: Array  # (N, 3) int32 cells that hold at least three points within range
    label: Array  # (N,) index of the line that most of those points name, or -1
    free: Array  # (M, 3) int32 cells within the surfaces' bounds that hold no point, and whose centre was seen through
    classes: Classes
    trajectory: Trajectory


def read_truth(path: Path, voxel: float = VOXEL_M, max_range: float = MAX_RANGE_M) -> Truth:
    folder = LabelledFolder(path, Config().input)
    return build_truth(folder.frames(), folder.classes, voxel, max_range)


def build_truth(frames: Iterable[LabelledFrame], classes: Classes, voxel: float, max_range: float) -> Truth:
    touched, passed = _Cells(), _Cells()
    ballots, counts, stamps, poses = [], [], [], []
    for frame in frames:
        read = frame.depth > 0
        points = transform(frame.pose, frame.camera.unproject(frame.depth.astype(np.float64))[read])
        rows = touched.add(np.floor(points / voxel).astype(np.int32))
        votes = rows.astype(np.int64) * _BALLOT + frame.labels[read]
        kinds, tally = np.unique(votes[frame.depth[read] <= max_range], return_counts=True)
        passed.add(_seen_through(frame, voxel, max_range))
        ballots.append(kinds)
        counts.append(tally)
        stamps.append(frame.stamp)
        poses.append(frame.pose)
    if not any(map(len, ballots)):
        raise UserError(f"No surface lies within {max_range} m, so there is no ground truth. Check --max-range.")

    rows, points, label = _count_votes(np.concatenate(ballots), np.concatenate(counts))
    surface, free, solid = touched.cells[rows], passed.cells[1 : passed.index.size], points >= _FEWEST_POINTS
    inside = ((free >= surface.min(axis=0)) & (free <= surface.max(axis=0))).all(axis=1)
    free = free[inside & (touched.index.find(free) == 0)]
    return Truth(voxel, surface[solid], label[solid], free, classes, Trajectory(np.array(stamps), np.array(poses)))


class _Cells:
    """Distinct cells, by their rows in `index`."""

    def __init__(self) -> None:
        self.index, self.cells = CellIndex(), np.zeros((1, 3), np.int32)

    def add(self, cells: Array) -> Array:
        known, rows = self.index.size, self.index.add(np.ascontiguousarray(cells))
        self.cells = with_room(self.cells, self.index.size)
        new = np.flatnonzero(rows >= known)
        self.cells[rows[new]] = cells[new]
        return rows


def _count_votes(ballots: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Each voxel's row, its number of points, and the winning class; of equals, the first."""
    ballots, which = np.unique(ballots, return_inverse=True)
    counts = np.bincount(which, counts)
    rows, labels = np.divmod(ballots, _BALLOT)
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    winners = np.lexsort((labels, -counts, rows))[firsts]
    return rows[firsts], np.add.reduceat(counts, firsts), (labels[winners] - 1).astype(np.int32)


def _seen_through(frame: LabelledFrame, voxel: float, max_range: float) -> Array:
    camera, far = frame.camera, min(max_range, float(frame.depth.max()))
    outline = [(u, v, 1.0) for u in (-1, camera.width) for v in (-1, camera.height)]
    frustum = transform(frame.pose, np.vstack([np.zeros(3), far * np.array(outline) @ np.linalg.inv(camera.matrix).T]))
    low, high = np.floor(frustum.min(axis=0) / voxel), np.floor(frustum.max(axis=0) / voxel) + 1
    if np.prod(high - low) > _MOST_VOXELS_IN_VIEW:
        raise UserError(f"One view spans over {_MOST_VOXELS_IN_VIEW} voxels. Raise --voxel or lower --max-range.")
    map_from_box = np.diag([voxel, voxel, voxel, 1.0])
    map_from_box[:3, 3] = (low + 0.5) * voxel
    seen = np.zeros((high - low).astype(int), bool)
    _mark_seen(seen, camera.matrix @ (np.linalg.inv(frame.pose) @ map_from_box)[:3], frame.depth, max_range)
    return np.asarray(np.argwhere(seen) + low, np.int32)


@compiled_in_place
def _mark_seen(seen: Array, to_image: Array, depth: Array, max_range: float) -> None:
    for i in range(seen.shape[0]):
        for j in range(seen.shape[1]):
            for k in range(seen.shape[2]):
                z = to_image[2, 0] * i + to_image[2, 1] * j + to_image[2, 2] * k + to_image[2, 3]
                if _NEAREST_M < z <= max_range:
                    u = round((to_image[0, 0] * i + to_image[0, 1] * j + to_image[0, 2] * k + to_image[0, 3]) / z)
                    v = round((to_image[1, 0] * i + to_image[1, 1] * j + to_image[1, 2] * k + to_image[1, 3]) / z)
                    seen[i, j, k] = 0 <= u < depth.shape[1] and 0 <= v < depth.shape[0] and depth[v, u] > z
