"""Picks the cameras' topics, by their names and types, from a bag's or from those that are being published."""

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
_INFRARED = re.compile(r"infra(red)?\d?|n?ir\d?|amplitude|intensity")
_COLOUR_TO_DEPTH = re.compile(r"(rgb|colou?r)_((aligned|registered)_)?(to|in)_depth|transformed_(rgb|colou?r)")
_OF_DEPTH = re.compile(
    r"depth|stereo|image|raw|rect|(un)?(aligned|registered)|transformed|to|in|colou?r|rgb|visual|infra\d?|filtered"
)
_OTHER_WORDS = re.compile(
    r"infra|^n?ir\d?$|amplitude|intensity|transformed|confidence|disparity|mask|^to$|segment|label|semantic|debug"
)


@dataclass(frozen=True)
class Topics:
    """Full names. An empty one is a stream that is not there."""

    colour: str
    depth: str
    colour_info: str
    depth_info: str
    odometry: str
    imu: str
    tf: tuple[str, ...]
    tf_static: tuple[str, ...]
    types: Mapping[str, str]  # of all the above: what to subscribe to

    @property
    def aligned(self) -> bool:
        """Whether the names say that one image is registered to the other."""
        return bool(_COLOUR_TO_DEPTH.search(_snake(self.colour))) or (
            is_aligned(self.depth) and not _is_infrared(self.colour)
        )


def select_topics(available: Mapping[str, str], config: InputConfig) -> Topics:
    """Choose among {topic: type}. Raw images win over compressed ones, and aligned depth over unaligned."""

    def of_type(*types: str) -> list[str]:
        return sorted(name for name, kind in available.items() if kind in types)

    images = of_type(IMAGE, COMPRESSED_IMAGE)
    if not images and (videos := [name for name in available if name.endswith(("/theora", "/ffmpeg"))]):
        raise UserError(f"{_listed(videos)} hold video, which is not read. Decode it with image_transport's republish.")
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
    names = colour, depth, infos[0], infos[1], "".join(odometries), imu
    return Topics(*names, tf, tf_static, {name: available[name] for name in (*names, *tf, *tf_static) if name})


def select_other_cameras(available: Mapping[str, str], config: InputConfig, own: Topics) -> list[Topics]:
    """The other depth cameras, and the tracking camera's whole depth image if `own` has only the aligned one."""
    if not own.depth:
        return []
    images = sorted(name for name, kind in available.items() if kind in (IMAGE, COMPRESSED_IMAGE))
    infos = sorted(name for name, kind in available.items() if kind == CAMERA_INFO)
    rest = [name for name in images if _stream(name) not in (_stream(own.colour), _stream(own.depth))]
    depths = _depths_among(images)
    colours = _colours_among([name for name in rest if name not in depths])
    depths = [name for name in rest if name in depths]
    chosen = [name for name in depths if _device(name) != _device(own.depth)] if config.other_cameras == "auto" else []
    chosen += [name for wanted in config.other_camera_names for name in _found(wanted, rest, depths)]
    if is_aligned(own.depth) and _absolute(config.depth_topic) not in map(_absolute, (own.depth, _stream(own.depth))):
        chosen += [name for name in depths if _device(name) == _device(own.depth) and _is_whole(name)]
    cameras = []
    for device in sorted(set(map(_device, chosen))):
        rivals = [name for name in chosen if _device(name) == device]
        depth = max(
            rivals, key=lambda name: (bool(_select_info(name, infos, images)), _is_whole(name), *_cheapness(name))
        )
        beside = [name for name in colours if device[0] and _absolute(name).startswith(device[0] + "/")]
        beside = [name for name in beside if _shared_depth(name, depth) > _shared_depth(name, own.depth)]
        colour = max(beside, key=lambda name: _colour_fit(name, depth), default="")
        names = colour, depth, *(_select_info(image, infos, images) if image else "" for image in (colour, depth))
        types = {name: available[name] for name in names if name}
        cameras.append(Topics(names[0], names[1], names[2], names[3], "", "", (), (), types))
    return cameras


def missing_cameras(available: Mapping[str, str], config: InputConfig) -> str:
    """A complaint, if `input.other_cameras` names one that is not there."""
    images = sorted(name for name, kind in available.items() if kind in (IMAGE, COMPRESSED_IMAGE))
    if absent := [name for name in config.other_camera_names if not _found(name, images, _depths_among(images))]:
        return f"input.other_cameras names {absent[0]}, which has no depth. The image topics are: {_listed(images)}."
    return ""


def is_aligned(depth_topic: str) -> bool:
    """Whether the name says that this depth is registered to the colour camera."""
    return bool(
        re.search(
            r"(?<!un)aligned(?!_depth_to_infra)|(?<!un)registered|depth_(to|in)_(rgb|colou?r|visual)|transformed",
            _snake(depth_topic),
        )
    )


def is_rectified(image_topic: str) -> bool:
    return "rect" in _words(image_topic)


def _select_camera(images: list[str], config: InputConfig) -> tuple[str, str]:
    depths = _depths_among(images)
    if config.depth_topic and config.use_depth:
        depths = _matching(config.depth_topic, images, depths, "depth")
    others = [name for name in images if name not in depths and not _is_depth(name)]
    colours = _colours_among(others) or _stand_ins(others)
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
    cameras = {name for name in cameras if "/qhd/" in name or re.sub("/[sh]d/", "/qhd/", name) not in cameras - {name}}
    if len(cameras) > 1 and DEFAULT_COLOUR not in cameras:
        raise UserError(f"There are several cameras: {_listed(cameras)}. Set input.colour_topic to the one to track.")
    colour = DEFAULT_COLOUR if DEFAULT_COLOUR in cameras else cameras.pop()
    return colour, max(depths, key=lambda name: _depth_fit(name, colour)) if config.use_depth else ""


def _depths_among(images: list[str]) -> list[str]:
    depths = [name for name in images if _is_depth(name)]
    # Some drivers say it only with the camera's name, as in /depth_camera/image or /oak/stereo/image_raw.
    return depths or [name for name in images if {"depth", "stereo"} & _words(name) and not _says_colour(name)]


def _colours_among(images: list[str]) -> list[str]:
    return [name for name in images if not any(map(_OTHER_WORDS.search, _words(name)))]


def _device(depth: str) -> tuple[str, tuple[str, ...]]:
    """The namespace before the part that says depth, and what else that part says, as in /front_depth/image."""
    parts = _absolute(_stream(depth)).split("/")
    index = next((index for index, part in enumerate(parts) if _is_depth(part) or part == "stereo"), len(parts) - 1)
    return "/".join(parts[:index]), tuple(
        sorted(word for word in _words(parts[index]) if not _OF_DEPTH.fullmatch(word))
    )


def _is_whole(depth: str) -> bool:
    return not (is_aligned(depth) or _is_infrared(depth))


def _cheapness(depth: str) -> tuple[int, int]:
    return -("", "/compressedDepth", "/zstd", "/compressed").index(depth[len(_stream(depth)) :]), -len(depth)


def _stand_ins(images: list[str]) -> list[str]:
    """For a camera without plain colour: colour that is registered to depth, or else infrared."""
    return [name for name in images if _COLOUR_TO_DEPTH.search(_snake(name))] or list(filter(_is_infrared, images))


def _is_infrared(topic: str) -> bool:
    return any(map(_INFRARED.fullmatch, _words(topic))) and not _says_colour(topic)


def _is_depth(topic: str) -> bool:
    """The last part of the name that says what an image shows decides."""
    for part in reversed(_snake(_stream(topic)).split("/")):
        words = _words(part)
        if "depth" in words and not words & {"camera", "cam", "sensor"}:
            return not _COLOUR_TO_DEPTH.search(part) and not words & {"confidence", "colorized"}
        if words & _COLOUR_WORDS or _is_infrared(part):
            break
    return False


def _says_colour(topic: str) -> bool:
    return bool(_words(topic) & _COLOUR_WORDS)


def _colour_rank(topic: str) -> tuple[int, ...]:
    stream, words = _stream(topic), _words(topic)
    lesser = words & {"right", "gray", "mono", "stereo", "preview", "infra2", "ir2"}
    transport = ("", "/compressed", "/zstd", "/compressedDepth").index(topic[len(stream) :])
    named = _says_colour(stream.rpartition("/")[0]) + _says_colour(stream)
    return not lesser, named, is_rectified(topic), _says_colour(stream.rpartition("/")[2]), -transport, -len(topic)


def _colour_fit(colour: str, depth: str) -> tuple[int, ...]:
    generic = _COLOUR_WORDS | {"image", "raw", "rect"}
    return _shared_depth(colour, depth), len(_words(colour) & _words(depth) - generic), *_colour_rank(colour)


def _depth_fit(depth: str, colour: str) -> tuple[int, ...]:
    wants_aligned = not (_is_infrared(colour) or _COLOUR_TO_DEPTH.search(_snake(colour)))
    return *_colour_fit(colour, depth)[:2], is_aligned(depth) == wants_aligned, *_cheapness(depth)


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


def _select_tf(topics: list[str], leaf: str, colour: str) -> tuple[str, ...]:
    """The shared topic, and that of the camera's own robot, or of the only robot, where they have namespaces."""
    spaces = {name: _absolute(name).rpartition("/")[0] + "/" for name in topics}
    robots = set(spaces.values()) - {"/"}
    own = {space for space in robots if _absolute(colour).startswith(space)} or (robots if len(robots) == 1 else set())
    return tuple(name for name in topics if name.rpartition("/")[2] == leaf and spaces[name] in {"/", *own})


def _found(wanted: str, images: list[str], candidates: list[str]) -> list[str]:
    """The topic of this name, else its compressed forms, else the candidates in this namespace."""
    wanted = _absolute(wanted)
    found = [name for name in images if _absolute(name) == wanted]
    found = found or [name for name in images if _absolute(_stream(name)) == wanted]
    return found or [name for name in candidates if _absolute(name).startswith(wanted + "/")]


def _matching(wanted: str, images: list[str], candidates: list[str], role: str) -> list[str]:
    if not (found := _found(wanted, images, candidates)):
        raise UserError(_missing(role, _absolute(wanted), images))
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
    return re.sub(r"/(compressed(Depth)?|zstd)$", "", topic)


def _sibling_info(image: str) -> str:
    return re.sub(r"[^/]*$", "camera_info", _stream(image), count=1)


def _words(topic: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", _snake(_stream(topic))))


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _shared_depth(first: str, second: str) -> int:
    """How many leading namespaces two names have in common."""
    pairs = zip(_absolute(first).split("/")[1:-1], _absolute(second).split("/")[1:-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
