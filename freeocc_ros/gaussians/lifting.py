"""From an encoded view to patches: which Gaussians it sees, how they group, and what each group looks like."""

from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import DepthNoise
from freeocc_ros.core.jit import compiled
from freeocc_ros.core.patches import perceptual
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.core.updates import UNTAGGED, FeatureView

# A patch reaches this far in place, or in normal, or in colour, and less far in several at once.
_REACH_TOKENS = 1.5
_LONGEST_REACH_M = 0.2
_SHORTEST_REACH_VOXELS = 2.0
_REACH_NORMAL = 1.0  # the distance between unit vectors 60° apart
_REACH_COLOUR = 12.0
_STRAYED = 1.5  # reaches, in place and colour, beyond which a Gaussian leaves its patch
_NEAREST_M = 0.1
_FULL_CONTEXT_TOKENS, _CONTEXT_POWER = 196, 1.36  # a close-up of 100 tokens counts for 0.4
_MOST_TOKENS_PER_RADIAN = 40.0  # a closer zoom adds no detail, and loses context
_SPILL_TOKENS = 1.5  # how far a thing's features spill onto what is behind it
_CLUTTER_PENALTY = 9.0  # with a ninth of its surroundings hidden, a Gaussian counts for 1/e


@dataclass(frozen=True)
class Observation:
    """The Gaussians that a view sees, in its camera's axes."""

    rows: Array  # (S,) into the Gaussians that were offered
    points: Array  # (S, 3)
    pixels: Array  # (S, 2) in the view's depth image
    normals: Array  # (S, 3), towards the camera
    colours: Array  # (S, 3), perceptual
    tokens_per_metre: Array  # (S,)
    clutter: Array  # (S,) the share of the tokens around each that shows something in front of it


def observe(view: FeatureView, pose: Pose, gaussians: Array, voxel: float) -> Observation:
    camera, noise = view.camera, DepthNoise()
    points = transform(np.linalg.inv(pose), gaussians["mean"])
    rows = np.flatnonzero(points[:, 2] > _NEAREST_M)
    pixels = camera.project(points[rows])
    inside = ((pixels > -0.5) & (pixels < (camera.width - 0.5, camera.height - 0.5))).all(axis=1)
    rows, pixels = rows[inside], pixels[inside]
    u, v = np.rint(pixels).astype(int).T
    z, measured = points[rows, 2], view.depth[v, u]
    seen = (measured > 0) & (np.abs(z - measured) < 0.6 * voxel + 2 * np.hypot(noise.base, noise.growth * z**2))
    rows = rows[seen]
    u, v, surface = u[seen], v[seen], camera.unproject(_smoothed(view.depth))
    normals = _normals(surface)[v, u]
    token = camera.width / view.features.shape[1], camera.height / view.features.shape[0]
    clutter = _clutter(surface, u, v, normals, _SPILL_TOKENS * np.array(token))
    sharpness = min(camera.fx / token[0], _MOST_TOKENS_PER_RADIAN)
    colours = perceptual(gaussians["colour"][rows])
    return Observation(rows, points[rows], pixels[seen], normals, colours, sharpness / z[seen], clutter)


def group(observation: Observation, patches: Array, voxel: float) -> tuple[Array, Array]:
    """The patches in sight, and each Gaussian's group: an index into those, or past them for a new patch."""
    reaches = np.minimum(_REACH_TOKENS / observation.tokens_per_metre, _LONGEST_REACH_M)
    reaches = np.maximum(reaches, _SHORTEST_REACH_VOXELS * voxel)
    traits = np.hstack([observation.points, observation.colours / _REACH_COLOUR, observation.normals / _REACH_NORMAL])
    tagged = patches != UNTAGGED
    tagged[tagged] = ~_strayed(traits[tagged], reaches[tagged], patches[tagged])
    groups = np.full(len(patches), UNTAGGED, np.int64)
    known, groups[tagged] = np.unique(patches[tagged], return_inverse=True)
    _cluster(traits.astype(np.float32), reaches.astype(np.float32), groups, len(known))
    return known, groups


def pool(view: FeatureView, observation: Observation, groups: Array, count: int) -> tuple[Array, Array]:
    """Each group's mean embedding in this view, and the weight that it deserves."""
    rows, columns, width = view.features.shape
    tokens = (observation.pixels + 0.5) * (columns / view.camera.width, rows / view.camera.height) - 0.5
    tokens = np.clip(tokens, 0, (columns - 1, rows - 1))
    shares = np.zeros((count, rows * columns), np.float32)
    _spread(
        tokens, observation.tokens_per_metre * np.exp(-_CLUTTER_PENALTY * observation.clutter), groups, columns, shares
    )
    weights, context = shares.sum(axis=1), min(1.0, rows * columns / _FULL_CONTEXT_TOKENS) ** _CONTEXT_POWER
    return shares @ view.features.reshape(-1, width).astype(np.float32) / weights[:, None], context * weights


def boxes(view: FeatureView, observation: Observation, groups: Array, count: int, voxel: float) -> Array:
    """(count, 4) uint8: left, top, right and bottom of each group in the view, whose sides are 255."""
    camera = view.camera
    radii = 0.4 * voxel * camera.fx / observation.points[:, 2:]
    low, high = np.full((count, 2), np.inf), np.zeros((count, 2))
    np.minimum.at(low, groups, observation.pixels + 0.5 - radii)
    np.maximum.at(high, groups, observation.pixels + 0.5 + radii)
    shares = np.hstack([low, high]) / np.tile((camera.width, camera.height), 2)
    return np.asarray(np.rint(255 * np.clip(shares, 0, 1)), np.uint8)


def _strayed(traits: Array, reaches: Array, patches: Array) -> Array:
    """A closer view splits coarse patches, and a surface that has changed colour leaves its old one."""
    _, groups, sizes = np.unique(patches, return_inverse=True, return_counts=True)
    offsets = np.stack([trait - (np.bincount(groups, trait) / sizes)[groups] for trait in traits.T[:6]])
    offsets[:3] /= reaches
    return np.asarray(np.linalg.norm(offsets, axis=0) > _STRAYED)


def _smoothed(depth: Array) -> Array:
    """A stereo camera's noise is even in inverse depth, so one bilateral filter suits all ranges."""
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    inverse = cv2.bilateralFilter(inverse, 7, 3 * DepthNoise().growth, 3.0)
    return np.asarray(np.divide(1, inverse, out=np.zeros_like(depth), where=depth > 0))


def _normals(points: Array) -> Array:
    """Normals of an (H, W, 3) image of points. Each axis takes its flatter side, so depth edges don't bend them."""
    tangents = []
    for axis in (0, 1):
        ahead, behind = np.roll(points, -2, axis) - points, points - np.roll(points, 2, axis)
        flatter = np.where(np.abs(ahead[..., 2:]) < np.abs(behind[..., 2:]), ahead, behind)
        tangents.append(np.where(np.abs(ahead - behind)[..., 2:] < 0.03 * points[..., 2:], ahead + behind, flatter))
    normals = _unit(np.cross(tangents[0], tangents[1])).astype(np.float32)
    return _unit(cv2.blur(normals, (3, 3)))


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


@compiled
def _clutter(surface: Array, columns: Array, rows: Array, normals: Array, reach: Array) -> Array:
    """Of 7 by 7 pixels within `reach` of each, the share that is nearer and stands clear of its plane."""
    height, width, _ = surface.shape
    shares = np.zeros(len(rows))
    for i in range(len(rows)):
        own = surface[rows[i], columns[i]]
        for down in range(-3, 4):
            for across in range(-3, 4):
                row = min(max(rows[i] + int(down * reach[1] / 3), 0), height - 1)
                other = surface[row, min(max(columns[i] + int(across * reach[0] / 3), 0), width - 1)]
                rise, distance = 0.0, 0.0
                for axis in range(3):
                    rise += (other[axis] - own[axis]) * normals[i, axis]
                    distance += (other[axis] - own[axis]) ** 2
                if 0 < other[2] < own[2] and rise > 0.02 * own[2] + 0.2 * np.sqrt(distance):
                    shares[i] += 1 / 49
    return shares


@compiled
def _cluster(traits: Array, reaches: Array, groups: Array, count: int) -> None:
    """Each ungrouped row joins the nearest group within unit distance, or starts one. Then they settle once more."""
    sums = np.zeros((count + len(traits), traits.shape[1]), np.float32)
    sizes = np.zeros(len(sums), np.float32)
    for row in np.flatnonzero(groups >= 0):
        sums[groups[row]] += traits[row]
        sizes[groups[row]] += 1
    centres = (sums / np.maximum(sizes, 1).reshape(-1, 1)).T.copy()
    distances = np.empty(len(sums), np.float32)
    newcomers = np.flatnonzero(groups < 0)
    for _ in range(2):
        for row in newcomers:
            old = groups[row]
            if old >= 0 and sizes[old] == 1:
                continue
            distances[:count] = 0
            for axis in range(traits.shape[1]):
                scale = 1 / reaches[row] if axis < 3 else np.float32(1)
                for other in range(count):
                    distances[other] += (scale * (centres[axis, other] - traits[row, axis])) ** 2
            new = np.argmin(distances[:count]) if count else 0
            if old < 0 and (count == 0 or distances[new] > 1):
                new, count = count, count + 1
            for changed, sign in ((old, -1), (new, 1)):
                if changed >= 0:
                    sizes[changed] += sign
                    for axis in range(traits.shape[1]):
                        sums[changed, axis] += sign * traits[row, axis]
                        centres[axis, changed] = sums[changed, axis] / sizes[changed]
            groups[row] = new


@compiled
def _spread(tokens: Array, weights: Array, groups: Array, columns: int, shares: Array) -> None:
    """Share each Gaussian's weight bilinearly among the four tokens around it."""
    for row in range(len(tokens)):
        x, y = tokens[row]
        for line in range(int(y), int(np.ceil(y)) + 1):
            for column in range(int(x), int(np.ceil(x)) + 1):
                share = (1 - abs(x - column)) * (1 - abs(y - line))
                shares[groups[row], line * columns + column] += weights[row] * share
