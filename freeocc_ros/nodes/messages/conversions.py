"""Our values as standard ROS messages."""

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovariance, PoseWithCovarianceStamped, Quaternion, TransformStamped
from nav_msgs.msg import OccupancyGrid, Path
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.rotations import pose_from, quaternion_from_matrix
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.nodes.messages.ros_tools import make_cloud
from freeocc_ros.nodes.messages.vectors import header, point, quaternion, stamped_pose, vector
from freeocc_ros.recordings.sync.messages import frame_name, frame_of, sample_of, stamp_of

_MOST_PATH_POSES = 1000


def stamped_transform(head: Header, child: str, pose: Pose) -> TransformStamped:
    message = TransformStamped(header=head, child_frame_id=child)
    message.transform.translation = vector(pose[:3, 3])
    message.transform.rotation = quaternion(quaternion_from_matrix(pose))
    return message


def path(frame: str, trajectory: Trajectory) -> Path:
    """Thinned from its end, since each pose is several Python objects."""
    kept = np.arange(len(trajectory.stamps))[:: -(len(trajectory.stamps) // _MOST_PATH_POSES + 1)][::-1]
    stamps, poses = trajectory.stamps[kept].tolist(), trajectory.poses[kept]
    rows = zip(stamps, poses[:, :3, 3].tolist(), quaternion_from_matrix(poses).tolist(), strict=True)
    stamped = [stamped_pose(header(frame, stamp), position, xyzw) for stamp, position, xyzw in rows]
    return Path(header=header(frame, stamps[-1] if stamps else 0.0), poses=stamped)


def trajectory_from(message: Path) -> Trajectory:
    """Poses that are not finite, or have no rotation, are left out."""
    rows = np.array([(stamp_of(item), *sample_of(item.pose.position, item.pose.orientation)) for item in message.poses])
    rows = rows.reshape(-1, 8)
    rows = rows[np.isfinite(rows).all(axis=1) & rows[:, 4:].any(axis=1)]
    return Trajectory(rows[:, 0].copy(), pose_from(rows[:, 1:4], rows[:, 4:]))


def cloud(head: Header, points: Array, colours: Array) -> PointCloud2:
    """x, y, z and `rgb`, which holds the bits 0x00RRGGBB."""
    table = np.zeros((len(points), 4), "<f4")
    table[:, :3] = points
    table.view(np.uint8)[:, 12:15] = colours[..., ::-1]
    return make_cloud(head, table.reshape(-1).view([(name, "<f4") for name in ("x", "y", "z", "rgb")]))


def occupancy_grid(head: Header, ground: GroundMap) -> OccupancyGrid:
    message = OccupancyGrid(header=head)
    message.info.map_load_time = head.stamp
    message.info.resolution = float(ground.resolution)
    message.info.height, message.info.width = ground.cells.shape
    message.info.origin.position = point((*ground.origin, ground.floor or 0.0))
    message.data.frombytes(ground.cells.tobytes())
    return message


def check_frame(message: Any, frame: str, what: str) -> None:
    """No frame means the map's."""
    if frame_of(message) not in ("", frame_name(frame)):
        raise UserError(f"{what} is in the frame {frame_of(message)[:100]!r}, so it was ignored. Give it in '{frame}'.")


def yaw_from(turn: Quaternion) -> float:
    """NaN for a quaternion of zeros."""
    x, y, z, w = turn.x, turn.y, turn.z, turn.w
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z) if any((x, y, z, w)) else math.nan


def with_covariance(message: PoseStamped, pose: Pose, covariance: Array) -> PoseWithCovarianceStamped:
    """`covariance` is of a twist in the camera's axes. ROS wants the position first, and all in the map's axes."""
    turn = np.kron([[0.0, 1.0], [1.0, 0.0]], pose[:3, :3])
    inner = PoseWithCovariance(pose=message.pose, covariance=(turn @ covariance @ turn.T).ravel())
    return PoseWithCovarianceStamped(header=message.header, pose=inner)
