"""Keyframes and submap poses as messages."""

from dataclasses import dataclass

from freeocc_ros import msg
from freeocc_ros.core.frames import NO_COLOUR, DepthNoise, Keyframe, PoseCorrection
from freeocc_ros.nodes.messages import fields
from freeocc_ros.nodes.messages.vectors import time_of
from freeocc_ros.recordings.sync.messages import stamp_of
from freeocc_ros.slam.graph.state import AnchoredPoses


@dataclass(frozen=True)
class SlamUpdate:
    """The correction applies first."""

    correction: PoseCorrection | None = None
    keyframe: Keyframe | None = None


def write_update(message: msg.SlamUpdate, update: SlamUpdate) -> None:
    if correction := update.correction:
        anchors = AnchoredPoses(correction.anchor_poses, correction.fragments, correction.submaps)
        fields.write_anchored(message.submap_poses, anchors)
        message.scaled = bool(correction.scaled)
    if update.keyframe:
        message.header.stamp, message.keyframe = time_of(update.keyframe.stamp), [_message_of(update.keyframe)]


def read_update(message: msg.SlamUpdate) -> SlamUpdate:
    correction = None
    if message.submap_poses.poses:
        anchors = fields.read_anchored(message.submap_poses)
        correction = PoseCorrection(anchors.submaps, anchors.poses, anchors.fragments, message.scaled)
    return SlamUpdate(correction, _keyframe_of(message.keyframe[0], stamp_of(message)) if message.keyframe else None)


def _message_of(keyframe: Keyframe) -> msg.Keyframe:
    message = msg.Keyframe(id=int(keyframe.id), colour_trusted=bool(keyframe.colour_trusted), sensor=keyframe.sensor)
    message.noise_base, message.noise_growth = float(keyframe.noise.base), float(keyframe.noise.growth)
    fields.write_camera(message.camera, keyframe.camera)
    fields.write_viewpoint(message.viewpoint, keyframe.viewpoint)
    fields.write_image(message.colour, keyframe.colour if keyframe.colour.size else None, "rgb8")
    fields.write_image(message.depth, keyframe.depth, "32FC1")
    fields.write_image(message.depth_variance, keyframe.depth_variance, "32FC1")
    fields.write_image(message.moving, keyframe.moving, "mono8")
    if keyframe.odometry_pose is not None:
        fields.put(message.odometry_pose, keyframe.odometry_pose)
    if keyframe.mount is not None:
        fields.put(message.mount, keyframe.mount)
    if keyframe.body is not None:
        fields.put(message.body, keyframe.body)
    return message


def _keyframe_of(message: msg.Keyframe, stamp: float) -> Keyframe:
    if not (0 < message.noise_base < 1 and 0 <= message.noise_growth < 1):
        raise ValueError("`noise_base` and `noise_growth` must lie between 0 and 1")
    camera, has_variance = fields.read_camera(message.camera), message.depth_variance.encoding
    return Keyframe(
        id=message.id,
        stamp=stamp,
        camera=camera,
        colour=fields.read_image(message, "colour", "rgb8", camera) if message.colour.encoding else NO_COLOUR,
        depth=fields.read_depth(message, camera) if message.depth.encoding else None,
        viewpoint=fields.read_viewpoint(message.viewpoint),
        noise=DepthNoise(message.noise_base, message.noise_growth),
        odometry_pose=fields.take_poses(message, "odometry_pose", 1)[0] if message.odometry_pose else None,
        colour_trusted=message.colour_trusted and bool(message.colour.encoding),
        depth_variance=fields.read_image(message, "depth_variance", "32FC1", camera) if has_variance else None,
        moving=fields.read_image(message, "moving", "mono8", camera) > 0 if message.moving.encoding else None,
        mount=fields.take_poses(message, "mount", 1)[0] if message.mount else None,
        sensor=message.sensor,
        body=fields.take(message, "body", -1, 3) if message.body else None,
    )
