"""Laying one map over another: rigidly at first, and then piece by piece, since each has drifted in its own way."""

import math

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import Pose, separation, transform
from freeocc_ros.core.view_descriptors import most_varied
from freeocc_ros.slam.localisation.matching import Support, judge, register
from freeocc_ros.slam.localisation.search import Hint, Search
from freeocc_ros.slam.localisation.surfels import Scan, SurfaceMap
from freeocc_ros.slam.rigid import exceeds, from_twist, inverse

_RADIUS_M = 3.5
_MOST_PIECES = 40
_ENOUGH_FINDS = 4
_SAME_FRAME = (0.3, math.radians(5.0))
_WORTH_MOVING = (0.015, 0.005)
_LARGEST_STEP = (0.35, math.radians(6.0))  # from one piece's motion to the next one's
_REACHES = (2, 2, 2, 1, 1, 1, 1, 1)


def align_maps(fixed: SurfaceMap, moving: SurfaceMap, anchors: Array) -> Array:
    """For each of the (N, 4, 4) anchor poses of `moving`, the motion that lays its surroundings on `fixed`."""
    from scipy.spatial import KDTree

    tree, centres = KDTree(moving.surfels[:, :3]), anchors[:, :3, 3]

    def piece(row: int) -> Scan:
        near = moving.surfels[np.sort(tree.query_ball_point(centres[row], _RADIUS_M)).astype(int)]
        return Scan.of_surfels(near, fixed.cell).moved(_at(-centres[row]))

    search, ambiguous, finds = Search(fixed), False, []
    for row in np.random.default_rng(0).permutation(most_varied(anchors, _MOST_PIECES)).tolist():
        # Two maps that share a frame may be all that tells one room from its twin.
        outcome = search.run(piece(row), np.eye(4), Hint(centres[row, 0], centres[row, 1], 0.0, (0.05, 0.02)))
        ambiguous |= outcome.ambiguous
        if outcome.found:
            finds.append((outcome.found.score, row, outcome.found.pose @ _at(-centres[row])))
        if len(finds) == _ENOUGH_FINDS:
            break
    if not finds:
        cause = "what they share fits in more than one place" if ambiguous else "they have no place in common"
        raise UserError(f"{cause}. Map a few metres of the same furnished or textured place in both.")
    for _, seed, motion in sorted(finds, key=lambda find: -find[0]):
        motions, supports = np.tile(motion, (len(anchors), 1, 1)), []
        for row, neighbour in _outwards(centres, seed):
            guess = motions[neighbour] @ _at(centres[row])
            pose, support = _settled(fixed, piece(row), guess)
            motions[row] = pose @ _at(-centres[row])
            supports.append(support)
        if _borne_out(supports):
            return motions
    raise UserError("they look alike in one place, but contradict each other around it.")


def share_a_frame(motions: Array, anchors: Array) -> bool:
    """Whether the motions of `align_maps` are no more than noise."""
    centres = anchors[:, :3, 3]
    shifts = [math.dist(transform(motion, centre), centre) for motion, centre in zip(motions, centres, strict=True)]
    return bool(np.median(shifts) < 2 * _WORTH_MOVING[0] and max(shifts) < _SAME_FRAME[0])


def _at(position: Array) -> Pose:
    return from_twist(np.array([0.0, 0.0, 0.0, *position]))


def _outwards(centres: Array, seed: int) -> list[tuple[int, int]]:
    """Each row after the nearest of those before it, as in Prim's algorithm."""
    order, nearest = [], np.full(len(centres), seed)
    distances, done = np.linalg.norm(centres - centres[seed], axis=1), np.zeros(len(centres), bool)
    for _ in centres:
        row = int(np.where(done, np.inf, distances).argmin())
        order.append((row, int(nearest[row])))
        done[row], own = True, np.linalg.norm(centres - centres[row], axis=1)
        nearest, distances = np.where(own < distances, row, nearest), np.minimum(own, distances)
    return order


def _settled(fixed: SurfaceMap, scan: Scan, guess: Pose) -> tuple[Pose, Support]:
    """The guess stands, unless the piece overlaps enough to know better."""
    found = register(fixed, scan, guess, _REACHES)
    support, gap = judge(fixed, scan, found.pose, rays=False), separation(np.eye(4), inverse(guess) @ found.pose)
    known = not found.open.size and not support.outweighed and support.agreed >= 300 and not support.other_texture
    if known and exceeds(gap, _WORTH_MOVING) and not exceeds(gap, _LARGEST_STEP):
        return found.pose, support
    return guess, judge(fixed, scan, guess, rays=False)


def _borne_out(supports: list[Support]) -> bool:
    against = sum(one.other_texture or (one.outweighed and one.conflicting > 300) for one in supports)
    in_favour = sum(one.same_texture or (one.agreed >= 300 and one.shape >= 0.8) for one in supports)
    return against <= 0.15 * in_favour
