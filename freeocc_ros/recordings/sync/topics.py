"""Picks one camera's topics, by their names and types, from a bag's or from those that are being published."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
IMU = "sensor_msgs/msg/Imu"
ODOMETRY = "nav_msgs/msg/Odometry"
TF = "tf2_msgs/msg/TFMessage"

DEFAULT_COLOUR = "/camera/camera/color/image_raw"
DEFAULT_DEPTH = "/camera/camera/aligned_depth_to_color/image_raw"

_COLOUR_WORDS = {"color", "colour", "rgb"}
_OTHER_WORDS = re.compile(r"infra|^ir\d?$|confidence|disparity|mask|^to$|segment|label|semantic|debug")


@dataclass(frozen=True)
class Topics:
    """Full names. An empty one is a stream that is not there."""

    colour: str
    depth: str
    colour_info: str
    depth_info: str
    odometry: str
    imu: str
    tf: str
    tf_static: str
    types: Mapping[str, str]  # of all the above: what to subscribe to


def select_topics(available: Mapping[str, str], config: InputConfig) -> Topics:
    """Choose among {topic: type}. Raw images win over compressed ones, and aligned depth over unaligned."""

    def of_type(*types: str) -> list[str]:
        return sorted(name for name, kind in available.items() if kind in types)

    images = of_type(IMAGE, COMPRESSED_IMAGE)
    colour, depth = _select_camera(images, config)
    infos = of_type(CAMERA_INFO)
    odometries = of_type(ODOMETRY)
    if config.odometry_topic:
        odometries = [_named(config.odometry_topic, odometries, "odometry")]
    elif len(odometries) > 1:
        odometries = [name for name in odometries if name == "/odom"]
    if config.imu_topic:
        imu = _named(config.imu_topic, of_type(IMU), "IMU")
    else:
        imus = [name for name in of_type(IMU) if "gyro" not in _words(name)]
        imu = max(imus, key=lambda name: (_shared_depth(name, colour), "accel" not in _words(name)), default="")
    tf, tf_static = (_select_tf(of_type(TF), leaf, colour) for leaf in ("tf", "tf_static"))
    infos = [_select_info(image, infos, images) if image else "" for image in (colour, depth)]
    names = colour, depth, infos[0], infos[1], "".join(odometries), imu, tf, tf_static
    return Topics(*names, types={name: available[name] for name in names if name})


def is_aligned(depth_topic: str) -> bool:
    """Whether the name says that this depth is registered to the colour camera."""
    return bool(re.search(r"(?<!un)aligned(?!_depth_to_infra)|(?<!un)registered|depth_to_(rgb|color)", depth_topic))


def is_rectified(image_topic: str) -> bool:
    return "rect" in _words(image_topic)


def _select_camera(images: list[str], config: InputConfig) -> tuple[str, str]:
    depths = [name for name in images if _is_depth(name)]
    # Some drivers say it only with the camera's name, as in /depth_camera/image or /oak/stereo/image_raw.
    depths = depths or [name for name in images if {"depth", "stereo"} & _words(name) and not _says_colour(name)]
    if config.depth_topic and config.use_depth:
        depths = _matching(config.depth_topic, images, depths, "depth")
    others = [name for name in images if name not in depths and not _is_depth(name)]
    colours = [name for name in others if not any(map(_OTHER_WORDS.search, _words(name)))]
    if config.colour_topic:
        colours = _matching(config.colour_topic, images, colours, "colour")
        depths = [name for name in depths if _stream(name) != _stream(colours[0])]
    if not colours:
        raise UserError(_missing("colour", DEFAULT_COLOUR, images))
    if depths:
        cameras = {max(colours, key=lambda name: _colour_fit(name, depth)) for depth in depths}
    elif config.use_depth:
        raise UserError(f"{_missing('depth', DEFAULT_DEPTH, images)} For colour alone, pass --no-depth.")
    else:
        best = max(colours, key=_colour_rank)
        cameras = {name for name in colours if _colour_rank(name)[:-1] == _colour_rank(best)[:-1]}
    if len(cameras) > 1 and DEFAULT_COLOUR not in cameras:
        raise UserError(f"There are several cameras: {_listed(cameras)}. Set input.colour_topic to one of them.")
    colour = DEFAULT_COLOUR if DEFAULT_COLOUR in cameras else cameras.pop()
    return colour, max(depths, key=lambda name: _depth_fit(name, colour)) if config.use_depth else ""


def _is_depth(topic: str) -> bool:
    """The last part of the name that says either colour or depth decides."""
    for part in reversed(_stream(topic).lower().split("/")):
        words = _words(part)
        if "depth" in words and not words & {"camera", "cam", "sensor"}:
            return not part.startswith(("rgb_to", "color_to")) and not words & {"confidence", "colorized"}
        if words & _COLOUR_WORDS:
            break
    return False


def _says_colour(topic: str) -> bool:
    return bool(_words(topic) & _COLOUR_WORDS)


def _colour_rank(topic: str) -> tuple[int, ...]:
    stream, words = _stream(topic), _words(topic)
    lesser = words & {"right", "gray", "mono", "stereo", "preview"}
    transport = ("", "/compressed", "/compressedDepth").index(topic[len(stream) :])
    named = _says_colour(stream.rpartition("/")[0]) + _says_colour(stream)
    return not lesser, named, is_rectified(topic), _says_colour(stream.rpartition("/")[2]), -transport, -len(topic)


def _colour_fit(colour: str, depth: str) -> tuple[int, ...]:
    generic = _COLOUR_WORDS | {"image", "raw", "rect"}
    return _shared_depth(colour, depth), len(_words(colour) & _words(depth) - generic), *_colour_rank(colour)


def _depth_fit(depth: str, colour: str) -> tuple[int, ...]:
    transport = ("", "/compressedDepth", "/compressed").index(depth[len(_stream(depth)) :])
    return *_colour_fit(colour, depth)[:2], is_aligned(depth), -transport, -len(depth)


def _select_info(image: str, infos: list[str], images: list[str]) -> str:
    if _sibling_info(image) in infos:
        return _sibling_info(image)
    taken = set(map(_sibling_info, images))
    free = [name for name in infos if name not in taken and _is_depth(name) == _is_depth(image)]
    free = [name for name in free if not any(map(_OTHER_WORDS.search, _words(name)))]
    # One that is nearer to another camera's images is that camera's.
    rivals = [name for name in images if _is_depth(name) == _is_depth(image)]
    free = [name for name in free if all(_shared_depth(name, image) >= _shared_depth(name, rival) for rival in rivals)]
    return max(free, key=lambda name: (_shared_depth(name, image), len(_words(name) & _words(image))), default="")


def _select_tf(topics: list[str], leaf: str, colour: str) -> str:
    """`/tf`, or that of the camera's own robot where each has a namespace."""
    named = [name for name in topics if name.rpartition("/")[2] == leaf]
    return max(named, key=lambda name: (_shared_depth(name, colour), -len(name)), default="")


def _matching(wanted: str, images: list[str], candidates: list[str], role: str) -> list[str]:
    """The topic of this name, else its compressed forms, else the candidates in this namespace."""
    wanted = _absolute(wanted)
    found = [name for name in images if _absolute(name) == wanted]
    found = found or [name for name in images if _absolute(_stream(name)) == wanted]
    found = found or [name for name in candidates if _absolute(name).startswith(wanted + "/")]
    if not found:
        raise UserError(_missing(role, wanted, images))
    return found


def _named(wanted: str, topics: list[str], role: str) -> str:
    for name in topics:
        if _absolute(name) == _absolute(wanted):
            return name
    raise UserError(f"There is no {role} topic {wanted}. Set input.{role.lower()}_topic: {_listed(topics)}.")


def _missing(role: str, expected: str, images: list[str]) -> str:
    return f"There is no {role} topic {expected}. Set input.{role}_topic; the image topics are: {_listed(images)}."


def _listed(topics: Iterable[str]) -> str:
    names = sorted(topics)
    return ", ".join(names[:12] + ["…"] * (len(names) > 12)) or "none"


def _absolute(topic: str) -> str:
    return "/" + topic.strip().strip("/")


def _stream(topic: str) -> str:
    """The name without its transport."""
    return re.sub(r"/compressed(Depth)?$", "", topic)


def _sibling_info(image: str) -> str:
    return re.sub(r"[^/]*$", "camera_info", _stream(image), count=1)


def _words(topic: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", _stream(topic).lower()))


def _shared_depth(first: str, second: str) -> int:
    """How many leading namespaces two names have in common."""
    pairs = zip(_absolute(first).split("/")[1:-1], _absolute(second).split("/")[1:-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
