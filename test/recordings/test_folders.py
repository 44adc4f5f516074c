import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.errors import UserError

from .builders import CAMERA, assert_shows_wall, drive, encode, read, view, wall_points

CALIBRATION = "image_width: 96\nimage_height: 72\ncamera_matrix:\n  data: [80, 0, 47, 0, 82, 36.5, 0, 0, 1]\n"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def images(camera, units_per_metre):
    depth = np.rint(wall_points(camera)[1] * units_per_metre).astype(np.uint16)
    return encode(view(camera)[0][..., ::-1]), encode(depth)


def pose_line(seconds):
    pose = drive(seconds - 100)
    return " ".join(f"{n:.6f}" for n in (seconds, *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat())) + "\n"


def write_tum(folder, camera=CAMERA, pose_times=None):
    for name, data, offset in zip(("rgb", "depth"), images(camera, 5000), (0.015, 0.0), strict=True):
        put(folder / name / "a view.png", data)
        rows = "".join(f"{100 + offset + n / 2:.3f} {name}/a view.png\n" for n in range(5))
        put(folder / f"{name}.txt", "# timestamp filename\n" + rows)
    times = np.arange(99.96, 102.2, 0.07) if pose_times is None else pose_times
    put(folder / "groundtruth.txt", "".join(map(pose_line, times)))
    if camera is CAMERA:
        put(folder / "camera_info.yaml", CALIBRATION)
    return folder


def assert_tum(folder):
    frames = read(folder).frames
    assert [frame.stamp for frame in frames] == [100, 100.5, 101, 101.5, 102]
    for frame in frames:
        assert_shows_wall(frame)
        np.testing.assert_allclose(frame.map_pose, drive(frame.stamp - 100), atol=1e-5)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
        lambda text: "\n".join(reversed(text.replace(" ", "\t", 3).split("\n"))),
        lambda text: "\n" + "".join(f"  {line.replace(' ', ', ', 1)}  # é\n\n" for line in text.splitlines()),
    ],
)
def test_tum_poses_are_interpolated_at_the_depth_stamp_however_the_text_was_saved(tmp_path, resave):
    for file in write_tum(tmp_path).glob("*.txt"):
        put(file, resave(file.read_text()))
    assert_tum(tmp_path)


def test_no_pose_across_a_gap_and_none_missing_at_the_start(tmp_path):
    write_tum(tmp_path, pose_times=[100.4, 100.6, 101.49, 102.0])
    result = read(tmp_path)
    assert [(frame.stamp, frame.map_pose is not None) for frame in result.frames] == [
        (100.5, True),
        (101, False),
        (101.5, True),
        (102, True),
    ]
    assert result.dropped == 1
    assert [frame.map_pose for frame in read(tmp_path, poses="track").frames] == [None] * 5


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("groundtruth.txt", pose_line(100) + "101 nan 0 0 0 0 0 1", "line 2 .* NaN"),
        ("groundtruth.txt", "100 1e9 0 0 0 0 0 1", "limit is 10000 m"),
        ("groundtruth.txt", "100 0 0 0 0 0 0 0", "zero quaternion"),
        ("groundtruth.txt", "100 0 0 0 1 2 3 4", "unit quaternion"),
        ("groundtruth.txt", pose_line(100).replace(".", ","), "line 1.*decimal points"),
        ("groundtruth.txt", pose_line(7), "one clock"),
        ("groundtruth.txt", pose_line(100).encode("utf-16"), "UTF-8"),
        ("depth.txt", "100,5 depth/a.png", "line 1.*decimal points"),
        ("depth.txt", "100 depth/absent.png", "absent.png"),
        ("groundtruth.txt", "", "holds no poses"),
        ("rgb.txt", "# nothing", "lists no images"),
        ("camera_info.yaml", "", "camera_matrix"),
        ("camera_info.yaml", CALIBRATION.replace("[80", "[0"), "no usable calibration"),
        ("camera_info.yaml", CALIBRATION.replace("96", "96000"), "limit is 4096"),
        ("camera_info.yaml", CALIBRATION.replace("image_width", "image_widht"), "'image_widht'.*'image_width'"),
        ("camera_info.yaml", CALIBRATION + "distortion_coeficients: [0.1, 0, 0, 0, 0]", "'distortion_coefficients'"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, name, content, cause):
    put(write_tum(tmp_path) / name, content)
    with pytest.raises(UserError, match=cause):
        read(tmp_path)


def test_published_tum_folders_are_known_by_name(tmp_path):
    camera = Camera(640, 480, 520.9, 521.0, 325.1, 249.7)
    folder = write_tum(tmp_path / "rgbd_dataset_freiburg2_desk", camera)
    assert_tum(folder)
    with pytest.raises(UserError, match=r"intrinsics .* unknown.*camera_info\.yaml"):
        read(folder.rename(tmp_path / "mine"))


def test_tum_accelerometer_is_turned_to_optical_axes(tmp_path):
    put(write_tum(tmp_path) / "accelerometer.txt", "100.2 1 9 2\n100.4 1 9 2\n")
    frames = read(tmp_path).frames
    np.testing.assert_array_equal(frames[1].imu, [[t, np.nan, np.nan, np.nan, -1, -9, 2] for t in (100.2, 100.4)])
    assert frames[2].imu is None


def test_colour_alone_must_be_asked_for(tmp_path):
    (write_tum(tmp_path) / "depth.txt").unlink()
    with pytest.raises(UserError, match="no depth images"):
        read(tmp_path)
    assert [frame.depth for frame in read(tmp_path, use_depth=False).frames] == [None] * 5


def matrix_text(matrix, separator="\n"):
    return separator.join(" ".join(f"{n:.6f}" for n in row) for row in matrix) + "\n"


def test_replica(tmp_path):
    colour, depth = images(Camera(1200, 680, 600.0, 600.0, 599.5, 339.5), 6553.5)
    for number in (0, 2):
        put(tmp_path / f"results/frame{number:06}.png", colour)
        put(tmp_path / f"results/depth{number:06}.png", depth)
    put(tmp_path / "traj.txt", "".join(matrix_text(drive(number), " ") for number in range(3)))
    frames = read(tmp_path).frames
    assert_shows_wall(frames[1])
    np.testing.assert_allclose([frame.map_pose for frame in frames], [drive(0), drive(2)], atol=1e-5)


def test_scannet_with_unpadded_numbers_a_lost_pose_and_a_corrupt_image(tmp_path):
    colour_camera = Camera(194, 145, 158.0, 160.0, 97.0, 72.0)
    for stream, camera in (("color", colour_camera), ("depth", CAMERA)):
        put(tmp_path / f"intrinsic/intrinsic_{stream}.txt", matrix_text(np.pad(camera.matrix, (0, 1))))
    for number in range(12):
        put(tmp_path / f"color/{number}.png", images(colour_camera, 1000)[0][: 200 if number == 11 else None])
        put(tmp_path / f"depth/{number}.png", images(CAMERA, 1000)[1])
        put(tmp_path / f"pose/{number}.txt", matrix_text(np.full((4, 4), -np.inf) if number == 3 else drive(number)))
    result = read(tmp_path)
    assert (result.length, len(result.frames), result.dropped) == (12, 11, 1)
    for number, frame in enumerate(result.frames):
        assert_shows_wall(frame, levels=2)
        assert frame.map_pose is None if number == 3 else np.allclose(frame.map_pose, drive(number), atol=1e-5)
    put(tmp_path / "pose/5.txt", matrix_text(drive(5).T))
    assert [frame.map_pose is None for frame in read(tmp_path).frames] == [number in (3, 5) for number in range(11)]
    for number in range(5, 12):
        put(tmp_path / f"pose/{number}.txt", matrix_text(drive(number).T))
    with pytest.raises(UserError, match=r"5\.txt is not a rotation"):
        read(tmp_path)


def test_reading_a_folder_loads_no_heavy_library(tmp_path):
    script = (
        "import sys; from freeocc_ros.recordings.opening import InputConfig, open_recording;"
        "list(open_recording(sys.argv[1], InputConfig()).frames());"
        "print(*sorted({'scipy', 'numba', 'rosbags', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, write_tum(tmp_path)], text=True).strip() == ""
