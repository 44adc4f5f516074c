"""Which views go to the encoder, and what becomes of them. The encoder here gives each token its own mean colour."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Keyframe, Viewpoint
from freeocc_ros.core.packing import pack, unpack
from freeocc_ros.core.patches import dequantise
from freeocc_ros.core.updates import UNTAGGED, FeatureView
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.semantics import image_encoder, namer
from freeocc_ros.semantics.stage import SemanticStage
from scenes.interior import FLOOR, cup
from scenes.layouts import furnished_room
from scenes.paths import look_at
from scenes.sensor import d435i, noisy_depth
from scenes.shapes import Paint, box

CAMERA = d435i(424, 240)
AT_THE_TABLE = look_at((0.5, 0.5, 1.1), (1.6, 0.5, 0.7))


class ColourEncoder:
    def __init__(self, _model, device):
        self.device = device

    def encode(self, colour, _resolution):
        tokens = cv2.resize(colour, (14, 14), interpolation=cv2.INTER_AREA) / 255
        return tokens.astype(np.float16), tokens.mean(axis=(0, 1), dtype=np.float32)


class Robot:
    def __init__(self, config):
        self.scene, self.rng = furnished_room().scene, np.random.default_rng(0)
        self.semantics, self.gaussians = SemanticStage(config), GaussianStage(config)

    def keyframe(self, pose):
        view, id = self.scene.render(CAMERA, pose), self.gaussians.next_keyframe_id
        depth = noisy_depth(view.depth, self.rng)
        moving = view.ids == self.scene.names.index("walker") if "walker" in self.scene.boxes() else None
        keyframe = Keyframe(id, id, CAMERA, view.colour, depth, Viewpoint(pose, 0, np.eye(4)), moving=moving)
        self.gaussians.fuse(keyframe)
        return keyframe

    def drain(self):
        views = [unpack(FeatureView, pack(view)) for view in iter(self.semantics.encode_next, None)]
        for view in views:
            self.gaussians.tag(view)
        return views

    def stare(self, pose=AT_THE_TABLE, times=8):
        views = []
        for _ in range(times):
            self.semantics.offer(self.keyframe(pose))
            views += self.drain()
        return views

    def features_of(self, name):
        grid = VoxelGrid(self.gaussians.voxel)
        grid.apply(self.gaussians.snapshot())
        voxels, table = grid.occupied(), self.gaussians.patch_snapshot()
        patches = voxels["patch"][self.scene.box(name).contains(voxels["point"] - (0, 0, 0.02), 0.01)]
        rows = np.searchsorted(table.ids, patches[patches != UNTAGGED])
        return dequantise(table.codes[rows], table.scales[rows])


@pytest.fixture
def robot(monkeypatch):
    monkeypatch.setattr(image_encoder, "ImageEncoder", ColourEncoder)
    return Robot(Config())


def test_a_still_camera_soon_adds_nothing_until_all_is_forgotten(robot):
    assert robot.stare()
    assert robot.stare() == []
    robot.semantics.forget()
    assert robot.stare(times=1)


def test_features_land_on_the_surface_that_they_show(robot):
    robot.stare(look_at((1.05, 0.5, 0.9), (1.45, 0.5, 0.77)))  # near enough for a cup to fill a token
    red, yellow = robot.features_of("red cup").mean(axis=0), robot.features_of("yellow cup").mean(axis=0)
    assert red[0] > red[1] + 0.2
    assert yellow[1] > red[1] + 0.2


def test_a_new_small_thing_where_the_encoder_has_looked_is_zoomed_in_on(robot):
    robot.stare()
    robot.scene.add("blue cup", cup(1.6, 0.85, FLOOR + 0.75, (20, 40, 230)))
    zoomed = robot.stare()[0].camera
    assert zoomed.width / zoomed.fx < CAMERA.width / CAMERA.fx / 2
    red, _, blue = robot.features_of("blue cup").mean(axis=0)
    assert blue > red + 0.2


def test_the_place_of_a_thing_that_has_gone_is_looked_at_again(robot):
    robot.stare()
    robot.scene.remove("red cup")
    assert robot.stare()


def test_a_moving_thing_lends_its_features_to_nothing_and_what_it_hid_is_tagged_later(robot):
    robot.keyframe(AT_THE_TABLE)
    robot.scene.add("walker", box((1.0, 0.45, 0.8), (0.1, 0.25, 1.6), Paint((255, 0, 255), 1, 0.0)))
    views = robot.stare()
    assert views
    assert robot.stare() == []
    features = np.concatenate([view.features.reshape(-1, 3) for view in views])
    assert (features[:, ::2].min(axis=1) - features[:, 1]).max() < 0.2  # the walker's is 1
    assert not len(robot.features_of("red cup"))
    robot.scene.remove("walker")
    robot.stare()
    assert len(robot.features_of("red cup"))


def test_the_pool_is_bounded_and_drains_even_if_its_views_contradict_each_other(robot):
    keyframes = [robot.keyframe(AT_THE_TABLE)]
    keyframes.append(replace(keyframes[0], colour=255 - keyframes[0].colour))
    for id in range(100):
        robot.semantics.offer(replace(keyframes[id % 2], id=id))
    assert robot.semantics.crowded
    pending = robot.semantics.pending
    assert pending < 50
    assert len(robot.drain()) <= 4 * pending
    assert robot.semantics.pending == 0


def test_the_view_of_unseen_surface_goes_first(robot):
    robot.stare(times=1)
    seen, unseen = robot.keyframe(AT_THE_TABLE), robot.keyframe(look_at((0, 0, 1), (-2, -1, 0.5)))
    robot.semantics.offer(seen)
    robot.semantics.offer(unseen)
    assert robot.semantics.encode_next().keyframe == unseen.id


def test_a_keyframe_without_readings_is_passed_over(robot):
    keyframe = robot.keyframe(AT_THE_TABLE)
    for depth in (None, np.zeros_like(keyframe.depth), keyframe.depth + 20):
        robot.semantics.offer(replace(keyframe, depth=depth))
    assert robot.semantics.encode_next() is None


def test_names_come_after_all_tagging_and_change_no_feature(robot, monkeypatch):
    monkeypatch.setattr(namer.Namer, "__init__", lambda *_: None)
    monkeypatch.setattr(namer.Namer, "name", lambda *_: ["samovar"])
    naming = Robot(Config.model_validate({"semantics": {"namer": "any"}}))
    tagging = len(robot.stare(times=1))
    views = naming.stare(times=1)
    assert [bool(view.names) for view in views] == [index >= tagging for index in range(len(views))]
    with_names, without = naming.gaussians.patch_snapshot(), robot.gaussians.patch_snapshot()
    assert with_names.names == ["samovar"]
    np.testing.assert_array_equal(with_names.codes, without.codes)
