"""A scene and a path as the frames that the mapper takes."""

from collections.abc import Iterator

import numpy as np

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import NO_COLOUR, Frame, OtherView, Trajectory
from freeocc_ros.recordings.decoding.shared_view import shared_window
from scenes.motion import Motion, odometry
from scenes.scene import Viewable
from scenes.sensor import COLOUR_FROM_DEPTH, d435i, exposed, noisy_colour, noisy_depth

VGA = d435i()

_BLUR_MOMENTS = np.linspace(-0.5, 0.5, 7)


def film(
    scene: Viewable,
    path: Trajectory,
    camera: Camera = VGA,
    *,
    noise: bool = False,
    map_pose: bool = True,
    odometry_drift: float | None = None,
    imu: bool = False,
    shutter: float = 0.0,
    exposure_ramp: float = 0.0,
    depth_camera: Camera | None = None,
    seed: int = 0,
) -> Iterator[Frame]:
    """Each frame is rendered when it is asked for, so the scene may be changed between frames.

    `noise` is a D435i's, on depth, colour and IMU. `odometry_drift` adds odometry: 0.02 drifts by 2%. `shutter` is the
    seconds of motion that blur the colour, and `exposure_ramp` the seconds that it takes to reach full brightness.
    `depth_camera` adds the whole depth image, before it is aligned.
    """
    rng = np.random.default_rng(seed)
    nothing = [None] * len(path.stamps)
    motion = Motion(path) if imu or shutter else None
    readings = motion.imu(rng if noise else None) if motion and imu else nothing
    odometry_poses = nothing if odometry_drift is None else odometry(path, odometry_drift)
    for index, (stamp, pose) in enumerate(zip(path.stamps.tolist(), path.poses, strict=True)):
        view = scene.render(camera, pose)
        colour, depth = view.colour, view.depth
        if motion and shutter:
            moments = [scene.render(camera, moment).colour for moment in motion.poses(stamp + shutter * _BLUR_MOMENTS)]
            colour = np.rint(np.mean(moments, axis=0, dtype=np.float32)).astype(np.uint8)
        if exposure_ramp:
            colour = exposed(colour, (stamp - path.stamps[0]) / exposure_ramp)
        if noise:
            colour, depth = noisy_colour(colour, rng), noisy_depth(depth, rng)
        others = []
        if depth_camera:
            whole = scene.render(depth_camera, pose @ COLOUR_FROM_DEPTH).depth
            frame = Frame(stamp, depth_camera, NO_COLOUR, noisy_depth(whole, rng) if noise else whole)
            others = [
                OtherView("depth", frame, COLOUR_FROM_DEPTH, shared_window(depth_camera, camera, COLOUR_FROM_DEPTH))
            ]
        poses = pose if map_pose else None, odometry_poses[index]
        yield Frame(stamp, camera, colour, depth, *poses, readings[index], others=tuple(others))
