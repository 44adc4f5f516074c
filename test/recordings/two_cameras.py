"""A robot with a D435i at the front and another at the rear, which drives through the furnished room."""

import numpy as np

from scenes.layouts import furnished_room
from scenes.paths import aimed
from scenes.sensor import d435i, d435i_depth

from .builders import pose, ros2

ROOM = furnished_room().scene
COLOUR_CAMERA = d435i(212, 120)
DEPTH_CAMERA = d435i_depth(212, 120)
COLOUR_FROM_DEPTH = pose((0.015, 0, 0), (0.003, 0.004, 0.002))
FRONT, REAR = aimed((0.2, 0, 1.0), 0.0, 0.3), aimed((-0.2, 0, 0.8), np.pi, 0.2)


def base_at(seconds):
    return pose((0.3 * seconds - 0.3, 0, 0), (0, 0, 0.35 * seconds))


def driver(name, mount, times, streams=("color", "depth"), parent="base_link", told=None):
    """(seconds, topic, message). `told` is the mount that TF gives, if not the true one."""
    colour_frame, depth_frame = f"{name}_color_optical_frame", f"{name}_depth_optical_frame"
    events = [(0.0, "/tf_static", ros2.tf(0, colour_frame, depth_frame, COLOUR_FROM_DEPTH))]
    if parent:
        events.append((0.0, "/tf_static", ros2.tf(0, parent, colour_frame, mount if told is None else told)))
    for seconds in times:
        at = base_at(seconds) @ mount
        view = ROOM.render(COLOUR_CAMERA, at)
        images = {
            "color": ("image_raw", view.colour, COLOUR_CAMERA, colour_frame),
            "aligned_depth_to_color": ("image_raw", view.depth, COLOUR_CAMERA, colour_frame),
            "depth": ("image_rect_raw", ROOM.depth(DEPTH_CAMERA, at @ COLOUR_FROM_DEPTH), DEPTH_CAMERA, depth_frame),
        }
        for stream in streams:
            leaf, pixels, camera, frame = images[stream]
            stored = (pixels, "rgb8") if stream == "color" else (np.rint(pixels * 1000).astype(np.uint16), "16UC1")
            events.append((seconds, f"/{name}/camera/{stream}/camera_info", ros2.info(camera, frame)))
            events.append((seconds, f"/{name}/camera/{stream}/{leaf}", ros2.image(seconds, *stored, frame)))
    return events


def base_poses(until, parent="map", topic="/tf"):
    times = np.arange(-0.02, until + 0.05, 0.02)
    return [(t, topic, ros2.tf(t, parent, "base_link", base_at(t))) for t in times]
