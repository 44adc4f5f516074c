"""Messages and bags of a camera that faces a slanted, painted wall. Every pixel's truth is a formula."""

import struct
from types import SimpleNamespace

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.recordings.opening import open_recording

COLOUR, COLOUR_INFO = "/camera/camera/color/image_raw", "/camera/camera/color/camera_info"
DEPTH = "/camera/camera/aligned_depth_to_color/image_raw"
DEPTH_INFO = "/camera/camera/aligned_depth_to_color/camera_info"
CAMERA = Camera(96, 72, 80.0, 82.0, 47.0, 36.5)
START = 1_700_000_000.0
PERIOD = 1 / 30

ROS2 = get_typestore(Stores.ROS2_JAZZY)
ROS1 = get_typestore(Stores.ROS1_NOETIC)
ROS1.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))


def pose(position=(0, 0, 0), turn=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), position
    return matrix


MOUNT = pose((0.1, 0.0, 0.4), np.array([-1, 1, -1]) * 2 * np.pi / 3**1.5)  # base_link_from_optical


def drive(seconds):
    """odom_from_base: steady, so that interpolation is exact."""
    return pose((0.5 * seconds, 0.1 * seconds, 0), (0, 0, 0.3 * seconds))


def paint(points):
    x, y = points[..., 0], points[..., 1]
    return np.stack([200 + 25 * x, 110 + 60 * y, 40 - 15 * x], -1).clip(0, 255).round().astype(np.uint8)


def wall_points(camera, wall_from_camera=None, distortion=None):
    """Where each pixel's ray meets the wall z = 2 + 0.3 x + 0.1 y, in the wall's frame, and its depth."""
    placed = np.eye(4) if wall_from_camera is None else wall_from_camera
    rays = camera.unproject(np.ones((camera.height, camera.width)))
    if distortion is not None:
        pixels = camera.project(rays).reshape(-1, 1, 2)
        model = cv2.fisheye if len(distortion) == 4 else cv2
        rays[..., :2] = model.undistortPoints(pixels, camera.matrix, np.array(distortion)).reshape(*rays.shape[:2], 2)
    rays, normal = rays @ placed[:3, :3].T, np.array([-0.3, -0.1, 1.0])
    depth = (2.0 - normal @ placed[:3, 3]) / (rays @ normal)
    return placed[:3, 3] + rays * depth[..., None], depth


def view(camera=CAMERA, **how):
    """RGB, and depth in millimetres."""
    points, depth = wall_points(camera, **how)
    return paint(points), np.rint(depth * 1000).astype(np.uint16)


def assert_shows_wall(frame, metres=0.001, levels=0, covered=1.0):
    points, depth = wall_points(frame.camera)
    seen = frame.depth > 0
    assert frame.depth.dtype == np.float32
    assert frame.depth.flags.c_contiguous
    assert frame.colour.flags.c_contiguous
    assert seen.mean() >= covered
    assert np.abs(frame.depth - depth)[seen].max() <= metres
    assert np.abs(frame.colour.astype(int) - paint(points))[seen].max() <= levels


class Messages:
    """Makes the messages of one ROS version."""

    def __init__(self, store):
        self.store, self.ros1 = store, store is ROS1

    def new(self, kind, *fields):
        return self.store.types[kind.replace("/", "/msg/")](*fields)

    def header(self, seconds, frame):
        stamp = self.new("builtin_interfaces/Time", *divmod(int(START) * 10**9 + round(seconds * 1e9), 10**9))
        return self.new("std_msgs/Header", *[0] * self.ros1, stamp, frame)

    def image(self, seconds, pixels, encoding, frame="optical", padding=0, big_endian=False):
        stored = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"), order="C")
        rows = np.pad(stored.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=0xAB)
        fields = *pixels.shape[:2], encoding, int(big_endian), rows.shape[1], rows.ravel()
        return self.new("sensor_msgs/Image", self.header(seconds, frame), *fields)

    def compressed(self, seconds, data, form):
        return self.new("sensor_msgs/CompressedImage", self.header(seconds, "optical"), form, np.frombuffer(data, "u1"))

    def info(self, camera=CAMERA, frame="optical", distortion=(0.0,) * 5, model="plumb_bob", projection=None):
        p = np.zeros(12) if projection is None else (projection.matrix @ np.eye(3, 4)).ravel()
        matrices = np.array(distortion, float), camera.matrix.ravel(), np.zeros(9), p
        whole = self.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        header = self.header(-START, frame)
        return self.new("sensor_msgs/CameraInfo", header, camera.height, camera.width, model, *matrices, 0, 0, whole)

    def quaternion(self, matrix):
        return self.new("geometry_msgs/Quaternion", *Rotation.from_matrix(matrix[:3, :3]).as_quat())

    def transform(self, matrix):
        position = self.new("geometry_msgs/Vector3", *matrix[:3, 3])
        return self.new("geometry_msgs/Transform", position, self.quaternion(matrix))

    def tf(self, seconds, parent, child, matrix):
        link = self.new("geometry_msgs/TransformStamped", self.header(seconds, parent), child, self.transform(matrix))
        return self.new("tf2_msgs/TFMessage", [link])

    def odometry(self, seconds, matrix, frame="odom"):
        place = self.new("geometry_msgs/Pose", self.new("geometry_msgs/Point", *matrix[:3, 3]), self.quaternion(matrix))
        still = self.new("geometry_msgs/Twist", *[self.new("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        place = self.new("geometry_msgs/PoseWithCovariance", place, np.zeros(36))
        still = self.new("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
        return self.new("nav_msgs/Odometry", self.header(seconds, frame), "base_link", place, still)

    def imu(self, seconds, gyro, force, frame="base_link"):
        gyro, force = self.new("geometry_msgs/Vector3", *gyro), self.new("geometry_msgs/Vector3", *force)
        fields = self.quaternion(np.eye(4)), np.zeros(9), gyro, np.zeros(9), force, np.zeros(9)
        return self.new("sensor_msgs/Imu", self.header(seconds, frame), *fields)

    def camera_events(self, count=6, colour_offset=0.0):
        """(seconds, topic, message), with camera info sent once."""
        colour, depth = view()
        events = [(0.0, COLOUR_INFO, self.info()), (0.0, DEPTH_INFO, self.info())]
        for seconds in np.arange(count) * PERIOD:
            events.append((seconds + colour_offset, COLOUR, self.image(seconds + colour_offset, colour, "rgb8")))
            events.append((seconds, DEPTH, self.image(seconds, depth, "16UC1")))
        return events

    def drive_events(self, until, parent="map"):
        events = [(0.0, "/tf_static", self.tf(0, "base_link", "optical", MOUNT))]
        times = np.arange(-0.007, until + 0.02, 0.02)
        return events + [(t, "/tf", self.tf(t, parent, "base_link", drive(t))) for t in times]

    def posed_events(self, count=6):
        return self.camera_events(count) + self.drive_events(count * PERIOD)


ros2, ros1 = Messages(ROS2), Messages(ROS1)


def in_order(events):
    return sorted(events, key=lambda event: event[0])


def write_bag(path, events, storage="mcap", compression=None):
    """`storage` is mcap, sqlite3 or ros1. Record times are a year off the header stamps."""
    if storage == "ros1":
        writer, store, serialise = rosbag1.Writer(path), ROS1, ROS1.serialize_ros1
        writer.chunk_threshold = 60_000
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
        store, serialise = ROS2, ROS2.serialize_cdr
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for index, (seconds, topic, message) in enumerate(in_order(events)):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            data = bytes(serialise(message, message.__msgtype__))
            time = round((START + 3e7 + seconds) * 1e9) + index
            writer.write(connections[topic], time, getattr(message, "spoil", bytes)(data))
    return path


def read(path, poses="auto", **settings):
    recording = open_recording(path, InputConfig(**settings), poses)
    return SimpleNamespace(frames=list(recording.frames()), dropped=recording.dropped, length=recording.length)


def encode(pixels, extension=".png"):
    return cv2.imencode(extension, pixels)[1].tobytes()


def encode_rvl(pixels):
    nibbles, previous, values = [], 0, pixels.ravel().astype(np.int16).tolist()

    def put(number):
        while number > 7:
            nibbles.append(8 | number & 7)
            number >>= 3
        nibbles.append(number)

    at = 0
    while at < len(values):
        first = next((i for i in range(at, len(values)) if values[i]), len(values))
        end = next((i for i in range(first, len(values)) if not values[i]), len(values))
        put(first - at)
        put(end - first)
        for value in values[first:end]:
            put(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        at = end
    digits = "".join(f"{nibble:x}" for nibble in nibbles) + "0" * (-len(nibbles) % 8)
    words = np.frombuffer(bytes.fromhex(digits), ">u4").astype("<u4")
    return struct.pack("<II", pixels.shape[1], pixels.shape[0]) + words.tobytes()
