"""Small rendered runs for the tracker's tests."""

from dataclasses import replace

import numpy as np

from freeocc_ros.core.config import Config
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.slam.stage import SlamStage
from scenes.film import film
from scenes.sensor import d435i

CAMERA = d435i(320, 240)


def shoot(scene, path, **options):
    return list(film(scene, path, CAMERA, **{"noise": True, "map_pose": False} | options))


def run(frames, stage=None):
    """The stage, and its results with that of `finish` last."""
    stage = stage or SlamStage(Config())
    return stage, [*map(stage.process, frames), stage.finish()]


def restamped(frames, rate=10.0, start=0.0):
    return [replace(frame, stamp=start + index / rate) for index, frame in enumerate(frames)]


def covered(frame):
    return replace(frame, colour=np.zeros_like(frame.colour), depth=np.zeros_like(frame.depth))


def worst_error(poses, true_poses):
    """In metres, once the first poses are made to coincide."""
    aligned = true_poses[0] @ np.linalg.inv(poses[0]) @ poses
    return np.linalg.norm(aligned[:, :3, 3] - true_poses[:, :3, 3], axis=1).max()


def fused_poses(results):
    """Where a map that obeys the corrections ends up holding each keyframe: {stamp: (pose, fragment)}."""
    anchors, held = {}, {}
    for result in results:
        if moved := result.correction:
            anchors |= dict(zip(moved.submaps, zip(moved.anchor_poses, moved.fragments, strict=True), strict=True))
        for keyframe in result.keyframes:
            view = keyframe.viewpoint
            anchors.setdefault(view.submap, (view.anchor_pose, view.fragment))
            held[keyframe.stamp] = view.submap, np.linalg.inv(view.anchor_pose) @ view.pose
    return {stamp: (anchors[submap][0] @ local, anchors[submap][1]) for stamp, (submap, local) in held.items()}


def trusted_errors(results, path):
    """The distance from the truth of each pose that was given out as it came, once the first is made to coincide."""
    pairs = [(result.pose, pose) for result, pose in zip(results, path.poses, strict=False) if result.pose is not None]
    poses, truth = map(np.array, zip(*pairs, strict=True))
    return np.linalg.norm((truth[0] @ np.linalg.inv(poses[0]) @ poses - truth)[:, :3, 3], axis=1)


def mapped(frames, resume=None):
    """A pipeline without semantics that has taken the frames."""
    pipeline = Pipeline(build_config({"semantics.enabled": False}), resume)
    pipeline.run(frames)
    return pipeline
