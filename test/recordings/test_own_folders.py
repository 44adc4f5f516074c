"""Folders as people record them."""

import json
import re

import numpy as np
import pytest

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import OPTICAL_IN

from .builders import CAMERA, assert_shows_wall, drive, read
from .test_folders import assert_tum, images, matrix_text, pose_line, put, write_tum

K = CAMERA.matrix
NUMBERS = (8, 9, 10)
POSES = [drive(number) for number in NUMBERS]


def write(folder, colour="color/{:06}.png", depth="depth/{:06}.png", units=1000, numbers=NUMBERS, **files):
    for number in numbers:
        for name, data in zip((colour, depth), images(CAMERA, units), strict=True):
            put(folder / name.format(number), data)
    for name, content in files.items():
        put(folder / name, content)
    return folder


def assert_read(folder, poses=None, **settings):
    frames = read(folder, **settings).frames
    assert [frame.camera for frame in frames] == [CAMERA] * 3
    assert_shows_wall(frames[0])
    if poses is None:
        assert frames[0].map_pose is None
    else:
        np.testing.assert_allclose([frame.map_pose for frame in frames], poses, atol=1e-5)


MATRIX = {"intrinsics.txt": matrix_text(K)}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("camera_intrinsic.json", json.dumps({"width": 96, "height": 72, "intrinsic_matrix": K.T.ravel().tolist()})),
        ("intrinsics.json", json.dumps({"fx": 80, "fy": 82, "ppx": 47, "ppy": 36.5, "coeffs": [0] * 5})),
        ("camera.json", json.dumps({"K": K.tolist()})),
        ("cam_K.txt", matrix_text(K)),
        ("K.txt", str(K)),
        ("calibration.txt", "80 82 47 36.5"),
    ],
)
def test_intrinsics_are_found_in_the_folder_or_given(tmp_path, name, content):
    assert_read(write(tmp_path / "found", **{name: content}))
    assert_read(write(tmp_path / "given"), camera_info=str(tmp_path / "found" / name))


@pytest.mark.parametrize(
    ("colour", "depth"),
    [
        ("rgb/{}.png", "depth/{}.png"),
        ("image/img_{:03}.png", "depth/d{}.png"),
        ("color_image_{}.png", "depth_image_{}.png"),
        ("frame-{:06}.color.png", "frame-{:06}.depth.png"),
    ],
)
def test_images_are_paired_by_number(tmp_path, colour, depth):
    assert_read(write(tmp_path, colour, depth, **MATRIX))


@pytest.mark.parametrize(
    "files",
    [
        {f"poses/{number}.txt": matrix_text(drive(number)) for number in NUMBERS},
        {f"frame-{number:06}.pose.txt": matrix_text(drive(number)) for number in NUMBERS},
        {"scene/trajectory.log": "".join(f"{n} {n} {n + 1}\n{matrix_text(pose)}" for n, pose in enumerate(POSES))},
        {"poses.txt": "".join(matrix_text(pose[:3], " ") for pose in POSES)},
        {"poses.txt": re.sub(r"(\S+)", r'"\1",', "".join(matrix_text(pose, " ") for pose in POSES))},
        {"traj.txt": "".join(matrix_text(drive(number), " ") for number in range(20))},
        {"groundtruth.txt": "".join(pose_line(100 + number) for number in NUMBERS)},
    ],
)
def test_poses_are_found(tmp_path, files):
    assert_read(write(tmp_path, **MATRIX, **files), POSES)


def test_images_that_are_named_by_their_stamps_get_the_poses_of_those(tmp_path):
    track = "".join(map(pose_line, np.arange(107, 111, 0.25)))
    write(tmp_path, "rgb/{}.010.png", "depth/{}.000.png", numbers=(108, 109, 110), **MATRIX, **{"poses.txt": track})
    assert_read(tmp_path, POSES)


def test_the_settings_say_how_poses_are_meant(tmp_path):
    rows = "".join(matrix_text(np.linalg.inv(pose @ OPTICAL_IN["body"].T), " ") for pose in POSES)
    assert_read(write(tmp_path, **MATRIX, **{"poses.txt": rows}), POSES, camera_axes="body", invert_poses=True)


@pytest.mark.parametrize("scale", [4000, 0.00025, "4000"])
def test_a_recorded_depth_scale_is_used(tmp_path, scale):
    assert_read(write(tmp_path, units=4000, **{"intrinsic.json": json.dumps({"K": K.tolist(), "depth_scale": scale})}))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "intrinsics .* unknown.*input.camera_info"),
        ({"intrinsics.txt": "1 2 3"}, "3 numbers"),
        ({"intrinsic.json": "{"}, "Cannot read the JSON"),
        ({"intrinsic.json": "{}"}, "neither intrinsic_matrix"),
        ({"intrinsic.json": json.dumps({"K": K.tolist(), "depth_scale": "n/a"})}, "'n/a' as its depth_scale"),
        (MATRIX | {"poses.txt": f"#REF! 0 0 0\n{matrix_text(POSES[0], ' ')}"}, "line 1.*#REF!"),
        (MATRIX | {"poses.txt": matrix_text(POSES[0], " ")}, "1 poses for 3 images.*--poses track"),
    ],
)
def test_what_cannot_be_known_is_asked_for(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        read(write(tmp_path, **files))


def test_seven_scenes(tmp_path):
    put(tmp_path / "seq-01/frame-000000.color.png", images(Camera(640, 480, 525, 525, 320, 240), 1000)[0])
    put(tmp_path / "seq-01/frame-000000.depth.png", images(Camera(640, 480, 585, 585, 320, 240), 1000)[1])
    put(tmp_path / "seq-01/frame-000000.pose.txt", matrix_text(drive(1)).replace(" ", "\t "))
    (frame,) = read(tmp_path / "seq-01").frames
    assert_shows_wall(frame, levels=1)
    np.testing.assert_allclose(frame.map_pose, drive(1), atol=1e-5)
    with pytest.raises(UserError, match=r"seq-01. Name one"):
        read(tmp_path)


@pytest.mark.parametrize("order", [1, -1])
def test_tum_with_only_associations(tmp_path, order):
    write_tum(tmp_path)
    for stream in ("rgb", "depth"):
        (tmp_path / f"{stream}.txt").unlink()
        (tmp_path / stream / "a view.png").rename(tmp_path / stream / "a.png")
    pairs = [(f"{100.01 + n / 2} rgb/a.png", f"{100 + n / 2} depth/a.png")[::order] for n in range(5)]
    put(tmp_path / "associations.txt", "\n".join(map(" ".join, pairs)))
    assert_tum(tmp_path)


def test_millimetres_in_tums_layout_are_refused_even_without_poses(tmp_path):
    put(write_tum(tmp_path) / "depth/a view.png", images(CAMERA, 1000)[1])
    with pytest.raises(UserError, match=r"input.depth_unit to 0.001"):
        read(tmp_path, poses="track")
    assert_shows_wall(read(tmp_path, depth_unit=0.001).frames[0])


@pytest.mark.parametrize("name", ["depth.txt", "groundtruth.txt"])
def test_stamps_without_their_decimals_are_refused(tmp_path, name):
    put(write_tum(tmp_path) / "depth.txt", "".join(f"{100 + n / 10:.2f} depth/{n}.png\n" for n in range(20)))
    put(tmp_path / name, re.sub(r"(?m)^(\d+)\.\d+", r"\1", (tmp_path / name).read_text()))
    with pytest.raises(UserError, match=f"{name} has only . different stamps.*spreadsheet"):
        read(tmp_path)


@pytest.mark.parametrize("bad", ["0 0 0 0 0 0 0", "nan 0 0 0 0 0 1", "1e9 0 0 0 0 0 1"])
def test_a_few_bad_poses_are_left_out(tmp_path, bad):
    path = write_tum(tmp_path) / "groundtruth.txt"
    put(path, path.read_text() + f"100.5 {bad}\n101.01 {bad}\n")
    assert_tum(tmp_path)
