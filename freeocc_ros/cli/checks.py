"""What `freeocc doctor` checks. Each check yields findings, or raises UserError with the fix."""

import importlib
import platform
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

import numpy as np

from freeocc_ros.cli.live import require_ros
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError

if TYPE_CHECKING:
    from freeocc_ros.nodes.tools.probe import CameraReport

_GEOMETRY_MODULES = ("cv2", "gtsam", "numba", "PIL", "plyfile", "rosbags", "scipy.spatial")
_SEMANTIC_MODULES = ("torch", "tokenizers", "onnx", "freeocc_ros.semantics.int8_runtime")
_SLOWEST_RATE_HZ = 5.0


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "note", "fail"]
    message: str


def install(config: Config) -> Iterator[Finding]:
    for module in _GEOMETRY_MODULES + _SEMANTIC_MODULES * config.semantics.enabled:
        _load(module, "Install freeocc_ros again, with its dependencies, in a fresh virtual environment.")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba"))
    yield Finding("install", "ok", f"Python {platform.python_version()}, {libraries}.")


def model(config: Config) -> Iterator[Finding]:
    if not config.semantics.enabled:
        yield Finding("model", "note", "Semantics is off, so no model is needed.")
        return
    from freeocc_ros.semantics.image_encoder import ImageEncoder
    from freeocc_ros.semantics.text_encoder import TextEncoder

    name = config.semantics.model
    text = TextEncoder(name).encode(["a chair"])[0]
    encoder = ImageEncoder(name, config.device)
    start = time.perf_counter()
    features, _ = encoder.encode(np.full((480, 640, 3), 128, np.uint8), config.semantics.resolution)
    seconds = time.perf_counter() - start
    if features.shape[-1] != len(text) or not np.isfinite(features @ text).all():
        raise UserError(f"{name} gives unusable features. Fetch it again, or set semantics.model to another.")
    yield Finding("model", "ok", f"{name} encodes texts, and took {seconds:.1f} s for its first view.")


def gpu(config: Config) -> Iterator[Finding]:
    from freeocc_ros.occupancy import devices

    if config.device == "cpu":
        yield Finding("gpu", "note", "The device is set to cpu.")
        return
    try:
        projector = devices.choose_projector("cuda")
    except UserError:
        if config.device == "cuda":
            raise
        reason = "No CUDA device answers" if find_spec("cupy") else "CuPy (the `cuda` extra) is not installed"
        yield Finding("gpu", "note", f"{reason}, so the CPU projects the map.")
        return
    fix = "Install the CuPy that matches the driver's CUDA version, or set device to cpu."
    try:
        trial = devices.compare(projector)
    except Exception as error:  # CuPy's compiler, driver and loader errors share no base class
        raise UserError(f"The GPU kernel does not run ({first_line(error)}). {fix}") from error
    if not trial.agrees:
        raise UserError(f"The GPU kernel's result differs from the CPU's. {fix}")
    times = f"{1000 * trial.gpu_seconds:.2f} ms to its {1000 * trial.cpu_seconds:.2f}"
    yield Finding("gpu", "ok", f"The GPU kernel agrees with the CPU's, and takes {times}.")


def ros(_: Config) -> Iterator[Finding]:
    if not find_spec("rclpy"):
        yield Finding(
            "ros", "note", "There is no ROS 2. For the nodes, source its setup.bash or install the `ros` extra."
        )
        return
    require_ros()
    _load("freeocc_ros.nodes.client", "Build this package again, for the ROS and the Python that run it.")
    if find_spec("cv_bridge"):
        _load("cv_bridge.boost.cv_bridge_boost", "It is built for NumPy 1: install this package's `apt` extra.")
    yield Finding("ros", "ok", "rclpy and this package's messages load.")


def camera(config: Config) -> Iterator[Finding]:
    if not find_spec("rclpy"):
        return
    require_ros()
    from freeocc_ros.nodes.client import Client
    from freeocc_ros.nodes.launching.running import ros_context
    from freeocc_ros.nodes.tools.probe import listen

    with ros_context(), Client("/") as client:
        heard = listen(client, config)
    yield from _judge_images(heard)
    yield from _judge_poses(heard, config)
    yield from _judge_mount(heard, config)


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: " + str(error).strip().partition("\n")[0]


def _load(module: str, fix: str) -> None:
    try:
        importlib.import_module(module)
    except Exception as error:  # a library built for another NumPy or CUDA can raise anything
        raise UserError(f"{module} does not load ({first_line(error)}). {fix}") from error


def _judge_images(heard: "CameraReport") -> Iterator[Finding]:
    frame = heard.frame
    size = f"{frame.camera.width}x{frame.camera.height}"
    yield Finding("camera", "ok", f"{size} frames at {heard.rate:.0f} Hz, from {heard.topic}.")
    if heard.rate < _SLOWEST_RATE_HZ:
        yield Finding("camera", "note", "That is too slow to track. Use a USB 3 port, or a smaller image size.")
    if heard.losses:
        yield Finding("camera", "note", f"Many frames are unusable: {heard.losses}. The slam node's log has the fix.")
    if frame.depth is not None and (share := np.count_nonzero(frame.depth) / frame.depth.size) < 0.1:
        fix = "Uncover the lenses, turn the emitter on, and face something 0.3 to 5 m away."
        yield Finding("camera", "fail", f"Only {share:.0%} of the pixels have a depth. {fix}")


def _judge_poses(heard: "CameraReport", config: Config) -> Iterator[Finding]:
    frame, names, lens = heard.frame, config.input, heard.frame_id
    if frame.map_pose is not None:
        yield Finding("poses", "ok", f"{lens} has a pose in {names.map_frame}.")
    elif frame.odometry_pose is not None:
        yield Finding("poses", "ok", f"{lens} has odometry in {names.odom_frame}.")
    else:
        fix = "If the robot has poses, publish its camera's mount on TF, or set input.map_frame or input.odom_frame."
        yield Finding("poses", "note", f"TF has no pose of {lens}, so the camera alone is tracked. {fix}")


def _judge_mount(heard: "CameraReport", config: Config) -> Iterator[Finding]:
    from freeocc_ros.navigation.diagnosis import judge_mount

    frame, robot = heard.frame, config.robot
    if frame.mount is None:
        fix = "For a robot, publish the camera's mount on TF, or set input.base_frame."
        yield Finding("driving", "note", f"TF does not say how the camera sits on {config.input.base_frame}. {fix}")
        return
    mount = frame.mount.copy()
    mount[2, 3] = robot.camera_height or mount[2, 3]
    if mount[2, 3] <= 0:
        fix = "Set robot.camera_height, to have the camera's view checked."
        yield Finding("driving", "note", f"{config.input.base_frame} is not on the floor below the camera. {fix}")
        return
    views = [(frame.camera, mount), *((other.frame.camera, mount @ other.offset) for other in frame.others)]
    fit, message = judge_mount(views, robot)
    yield Finding("driving", "ok" if fit else "note", message)
