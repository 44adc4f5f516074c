"""Runs the monocular tracker on rendered frames."""

from dataclasses import replace

import numpy as np

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.evaluation.alignment import align
from freeocc_ros.slam.stage import SlamStage
from scenes.interior import FLOOR

HEIGHT = {"robot.camera_height": 1.0 - FLOOR}


def alone(frames, odometry=False):
    return [replace(f, depth=None, map_pose=None, odometry_pose=f.odometry_pose if odometry else None) for f in frames]


def track(frames, settings=None, **options):
    """Poses only: the depth has tests of its own."""
    stage = SlamStage(build_config(settings or {}), **options)
    stage._triangulator.estimate = lambda *_: None
    results = [stage.process(frame) for frame in frames]
    stage.finish()
    return stage, results


def fit_of(stage, frames):
    truth = Trajectory(np.array([frame.stamp for frame in frames]), np.array([frame.map_pose for frame in frames]))
    return align(stage.trajectory(), truth, with_scale=True)


def restamped(frames):
    return [replace(frame, stamp=0.1 * index) for index, frame in enumerate(frames)]


def dark(frames):
    return [replace(frame, colour=0 * frame.colour) for frame in frames]
