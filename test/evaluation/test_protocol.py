import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image
from scipy.spatial.transform import Rotation

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.evaluation.protocol import evaluate_map
from freeocc_ros.evaluation.scores import find
from freeocc_ros.evaluation.truth import read_truth
from freeocc_ros.pipeline import Pipeline
from scenes.film import film
from scenes.layouts import furnished_room
from scenes.paths import timed
from scenes.sensor import d435i
from scenes.truth import iou, voxel_truth

ROOM = furnished_room()
PATH = timed(ROOM.stops)
CAMERA = d435i(160, 120)
SETTINGS = {"semantics.enabled": False, "map.voxel": 0.08}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """In TUM's layout, with class images twice as fine as the depth."""
    folder = tmp_path_factory.mktemp("room")
    for index, pose in enumerate(PATH.poses):
        view = ROOM.scene.render(CAMERA, pose)
        labels = (ROOM.scene.render(CAMERA.resized(320, 240), pose).ids + 1).astype(np.uint8)
        images = {"rgb": view.colour[..., ::-1], "depth": np.rint(5000 * view.depth).astype(np.uint16), "label": labels}
        for name, image in images.items():
            (folder / name).mkdir(exist_ok=True)
            cv2.imwrite(str(folder / name / f"{index}.png"), image)
    for name in ("rgb", "depth"):
        (folder / f"{name}.txt").write_text("".join(f"{t} {name}/{i}.png\n" for i, t in enumerate(PATH.stamps)))
    turns = Rotation.from_matrix(PATH.poses[:, :3, :3]).as_quat()
    np.savetxt(folder / "groundtruth.txt", np.column_stack([PATH.stamps, PATH.poses[:, :3, 3], turns]))
    lens = {"image_width": 160, "image_height": 120, "camera_matrix": {"data": CAMERA.matrix.ravel().tolist()}}
    (folder / "camera_info.yaml").write_text(yaml.safe_dump(lens))
    (folder / "classes.txt").write_text("\n".join(ROOM.scene.names))
    return folder


@pytest.fixture(scope="module")
def truth(folder):
    return read_truth(folder)


def test_the_truth_is_the_scenes(truth):
    exact = voxel_truth(ROOM.scene, PATH.poses, CAMERA, 0.08)
    assert iou(truth.occupied, exact.occupied) > 0.9
    assert iou(truth.free, exact.free) > 0.95
    assert (find(truth.free, truth.occupied) < 0).all()
    for name in ("sofa", "table", "cabinet"):
        centres = (truth.occupied[truth.label == ROOM.scene.names.index(name)] + 0.5) * 0.08
        assert len(centres) > 100
        assert ROOM.scene.box(name).contains(centres, 0.08).mean() > 0.97  # outlines differ between the two sizes


def test_what_no_frame_saw_is_masked_out(truth):
    inside_the_cabinet, under_the_ceiling = np.floor(ROOM.scene.box("cabinet").centre / 0.08), (0, 0, 28)
    assert find(np.array([inside_the_cabinet, under_the_ceiling]), np.vstack([truth.free, truth.occupied])).max() == -1


@pytest.mark.parametrize("scale", [1.0, 0.8])
def test_a_map_in_its_own_frame_is_moved_onto_the_truth(truth, scale):
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = Rotation.from_rotvec((0.2, -0.1, 2.0)).as_matrix(), (3, -2, 1)
    pipeline = Pipeline(build_config(SETTINGS))
    for frame in film(ROOM.scene, PATH, CAMERA):
        pose = motion @ frame.map_pose
        pose[:3, 3] *= scale
        pipeline.process(replace(frame, map_pose=pose, depth=frame.depth * np.float32(scale)))
    result = evaluate_map(pipeline.finish(), truth, build_config(SETTINGS | {"input.use_depth": scale == 1.0}))
    assert result.alignment.scale == pytest.approx(1 / scale)
    assert result.scores.iou > 80
    assert result.scores.free_recall > 70


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda folder: shutil.rmtree(folder / "label"), "with label/ and classes.txt"),
        (lambda folder: (folder / "label/0.png").unlink(), "label/0.png"),
        (lambda folder: shutil.copy(folder / "rgb/0.png", folder / "label"), "It has colours"),
        (lambda folder: (folder / "classes.txt").write_text("floor"), "classes.txt has 1 lines"),
        (lambda folder: (folder / "groundtruth.txt").unlink(), "no true poses"),
    ],
)
def test_a_folder_without_truth_is_refused(folder, tmp_path, spoil, complaint):
    spoil(shutil.copytree(folder, tmp_path / "copy"))
    with pytest.raises(UserError, match=complaint):
        read_truth(tmp_path / "copy")


def test_the_command_prints_scores_and_draws_them(folder, tmp_path):
    arguments = ["eval", folder, "--no-semantics", "--json", "-o", tmp_path / "a.png"]
    run = subprocess.run([sys.executable, "-m", "freeocc_ros.cli", *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout)
    assert report["iou"] > 90
    assert report["false_free"] < 3
    assert [report[key] for key in ("miou", "voxel", "poses", "ate", "scale")] == [None, 0.08, len(PATH.stamps), 0, 1]
    assert Image.open(tmp_path / "a.png").size == (2250, 750)
