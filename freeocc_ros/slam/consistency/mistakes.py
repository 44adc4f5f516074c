"""The usual mistakes in an input, each with the correction that suits some pairs of views best."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import OPTICAL_IN, Pose, separation
from freeocc_ros.core.rotations import pose_from, quaternion_from_matrix
from freeocc_ros.slam.consistency.pairs import AS_GIVEN, Correction, ViewPair, best_rotation, rigid_fit
from freeocc_ros.slam.rigid import inverse, to_twist

# Anything less may be drift, or a rough calibration.
_LEAST_SCALE, _LEAST_ODOMETRY_SCALE = 1.2, 1.6
_LEAST_FOCAL_SCALE = 1.12
_LEAST_CENTRE_SHIFT = 0.1  # of the image's width
_LEAST_TRAVEL_M, _FEWEST_TRAVELS = 0.09, 2
_LEAST_TURN = math.radians(20.0)

_USUAL_UNITS = np.array([1.0, 0.1, 0.01, 1 / 256, 0.001, 1 / 4000, 1 / 5000, 1 / 6553.5, 0.0001])
_USUAL_DISTANCE_M = (0.2, 15.0)
_BETTER, _MANY_PAIRS = 0.8, 10
_NOISE = 0.005  # image widths


@dataclass(frozen=True)
class Mistake:
    correction: Correction
    advice: str
    fitted: bool = True  # and so able to imitate another


def usual_mistakes(pairs: list[ViewPair], frame: Frame, config: InputConfig) -> Iterator[Mistake]:
    """`frame` is any of the input's."""
    if posed := [pair for pair in pairs if pair.poses]:
        yield from _conventions(config)
        yield from _depth_unit(posed, frame)
        yield from _mount(posed)
    yield from _intrinsics(pairs, frame)


def _conventions(config: InputConfig) -> Iterator[Mistake]:
    def repose(taken_as: str, axes: str, flip: bool, pose: Pose) -> Pose:
        given = pose @ OPTICAL_IN[taken_as].T
        return np.asarray((inverse(given) if flip else given) @ OPTICAL_IN[axes])

    present = "optical" if config.camera_axes == "auto" else config.camera_axes
    for axes, flip in product(OPTICAL_IN, (False, True)):
        changes = [(f"in {axes} axes", f"input.camera_axes to {axes}")] * (axes != present)
        changes += [("inverted", f"input.invert_poses to {str(not config.invert_poses).lower()}")] * flip
        if changes:
            cause, settings = (" and ".join(words) for words in zip(*changes, strict=True))
            advice = f"They agree if the poses are {cause}: set {settings}."
            yield Mistake(Correction(repose=partial(repose, present, axes, flip)), advice, fitted=False)
    if config.camera_axes == "auto":  # which may have chosen body axes
        advice = "They agree if the poses are in optical axes: set input.camera_axes to optical."
        yield Mistake(Correction(repose=partial(repose, "body", "optical", False)), advice, fitted=False)
    advice = "They agree if the poses' quaternions start with w. Give them as qx qy qz qw."
    yield Mistake(Correction(repose=_w_first), advice, fitted=False)


def _w_first(pose: Pose) -> Pose:
    return pose_from(pose[:3, 3], np.roll(quaternion_from_matrix(pose), -1))


def _depth_unit(pairs: list[ViewPair], frame: Frame) -> Iterator[Mistake]:
    lengths = np.array([np.linalg.norm(_motions(pair)[:, :3, 3], axis=1) for pair in pairs]) + 1e-6
    if np.count_nonzero(lengths.max(axis=1) > _LEAST_TRAVEL_M) < _FEWEST_TRAVELS:
        return  # turns say nothing of it
    guess = math.log(lengths[:, 0].sum() / lengths[:, 1].sum())
    scale = _fit(pairs, lambda x: Correction(depth_scale=math.exp(guess + 0.2 * x[0])), 1).depth_scale
    if max(scale, 1.0 / scale) >= (_LEAST_ODOMETRY_SCALE if frame.map_pose is None else _LEAST_SCALE):
        unit = scale * frame.depth_unit
        usual = _USUAL_UNITS[np.abs(np.log(_USUAL_UNITS / unit)).argmin()]
        value = f"{usual:.6g}" if abs(math.log(usual / unit)) < 0.12 else f"{unit:.2g}"
        advice = f"They agree if the poses' unit of length is {1 / scale:.2g} m. Give them in metres."
        if _USUAL_DISTANCE_M[0] < scale * np.median(pairs[0].depths) < _USUAL_DISTANCE_M[1]:
            advice = f"They agree if depth is {scale:.3g} times as far: set input.depth_unit to {value}."
            advice += " If the depth is right, the poses are not in metres."
        yield Mistake(Correction(depth_scale=scale), advice)


def _mount(pairs: list[ViewPair]) -> Iterator[Mistake]:
    """Hand-eye calibration: the camera's steps and axes of rotation are those of the poses, turned."""
    twists = np.array([[to_twist(motion) for motion in _motions(pair)] for pair in pairs])
    turn = np.eye(4)
    turn[:3, :3] = best_rotation(twists[:, 1].reshape(-1, 3), twists[:, 0].reshape(-1, 3))
    if (angle := separation(np.eye(4), turn)[1]) >= _LEAST_TURN:
        advice = f"They agree if the camera is turned by {math.degrees(angle):.0f}° against its poses."
        yield Mistake(
            Correction(repose=lambda pose: pose @ turn), f"{advice} Correct its mount, on TF or in the poses."
        )


def _intrinsics(pairs: list[ViewPair], frame: Frame) -> Iterator[Mistake]:
    given = frame.camera
    middle = np.array([(given.width / 2 - given.cx) / given.fx, (given.height / 2 - given.cy) / given.fy])

    def correction(x: Array) -> Correction:
        """At zero, pixels are square and the centre is in the middle, as with nearly every camera."""
        focal_scale = math.exp(0.2 * x[0]), math.exp(0.2 * x[0] + 0.02 * x[1]) * given.fx / given.fy
        return Correction(focal_scale=focal_scale, centre_shift=tuple(middle + 0.05 * x[2:]))

    best = _fit(pairs, correction, 4)
    # Other intrinsics can imitate the error of a few rough poses, but the corners alone then speak against them.
    unposed = [replace(pair, poses=None) for pair in pairs]
    before, after = (sum(pair.misfit(each) for pair in unposed) for each in (AS_GIVEN, best))
    if after > before * (_BETTER if len(pairs) < _MANY_PAIRS else 1.0 / _BETTER):
        return
    found = best.camera(given)
    shift = math.hypot(found.cx - given.cx, found.cy - given.cy) / given.width
    if np.abs(np.log(best.focal_scale)).max() >= math.log(_LEAST_FOCAL_SCALE) or shift >= _LEAST_CENTRE_SHIFT:
        theirs, ours = (", ".join(f"{value:.0f}" for value in camera.intrinsics) for camera in (found, given))
        advice = f"They agree if fx, fy, cx, cy at {given.width}x{given.height} are roughly {theirs}, and not {ours}"
        yield Mistake(best, f"{advice}: set input.camera_info to a file with the camera's true intrinsics.")


def _motions(pair: ViewPair) -> Array:
    """second_from_first, by the poses and by the corners."""
    assert pair.poses is not None
    return np.array([inverse(pair.poses[1]) @ pair.poses[0], rigid_fit(*pair.points())])


def _fit(pairs: list[ViewPair], correction: Callable[[Array], Correction], size: int) -> Correction:
    """Its parameters stay near zero where the views say nothing of them."""
    from scipy.optimize import least_squares  # slow to import, and seldom needed

    def residuals(x: Array) -> Array:
        return np.concatenate([*(pair.errors(correction(x)).ravel() for pair in pairs), _NOISE * x])

    fit = least_squares(
        residuals, np.zeros(size), bounds=(-15, 15), loss="soft_l1", f_scale=_NOISE, max_nfev=20, ftol=1e-3
    )
    return correction(fit.x)
