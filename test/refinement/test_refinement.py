"""Refinement improves unseen views, changes nothing else, and its looks follow the map."""

import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from plyfile import PlyData

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Frame, Keyframe, PoseCorrection, Viewpoint
from freeocc_ros.core.packing import pack
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.refinement import fitting
from freeocc_ros.refinement.looks import CENTRE, COLOUR, LOGIT, drawn, map_looks, starting_looks
from freeocc_ros.refinement.renderer import render
from freeocc_ros.refinement.stage import Refiner
from freeocc_ros.refinement.views import ViewStore
from freeocc_ros.storage.exports import export_map
from freeocc_ros.storage.map_file import load_map, save_map
from freeocc_ros.storage.saved_map import SavedMap
from scenes.paths import look_at
from scenes.scene import Scene
from scenes.sensor import d435i
from scenes.shapes import Paint, box

CAMERA = d435i(160, 120)
SETTINGS = {"semantics.enabled": False, "slam.every_frame": True, "device": "cpu"}
OFF, ON = build_config(SETTINGS), build_config(SETTINGS | {"refinement.seconds": 3600})
POSES = [look_at((0.0, y, z), (1.5, 0.0, 0.0)) for y in (-0.3, 0.0, 0.3) for z in (-0.15, 0.2)]
HELD_OUT = look_at((0.1, 0.12, 0.0), (1.5, 0.0, 0.0))


def wall_and_crate(crate=(200, 40, 40)):
    scene = Scene()
    scene.add("wall", box((2.025, 0, 0), (0.1, 2.0, 1.4), Paint((90, 160, 200), 1)))
    if crate:
        scene.add("crate", box((1.5, 0, 0), (0.35, 0.35, 0.35), Paint(crate, 2)))
    return scene


def keyframes(scene, start=0):
    for id, pose in enumerate(POSES, start):
        view = scene.render(CAMERA, pose)
        yield Keyframe(id, float(id), CAMERA, view.colour, view.depth, Viewpoint(pose, 0, np.eye(4)))


def fused(stage, views, refiner=None):
    for keyframe in views:
        stage.fuse(keyframe)
        if refiner:
            refiner.offer(keyframe)
    return stage


def mapped(config):
    pipeline = Pipeline(config)
    pipeline.run(Frame(k.stamp, CAMERA, k.colour, k.depth, k.viewpoint.pose) for k in keyframes(wall_and_crate()))
    return pipeline.finish()


def psnr(looks, scene, pose=HELD_OUT):
    truth = scene.render(CAMERA, HELD_OUT)
    colour = render(torch.tensor(looks), CAMERA, pose).colour.permute(1, 2, 0).numpy()
    return -10 * np.log10(np.square(colour - truth.colour / 255)[truth.depth > 0].mean())


@pytest.fixture(scope="module")
def refined():
    return mapped(ON)


def test_a_held_out_view_gains_more_than_widening_alone_gives(refined):
    plain, scene = mapped(OFF), wall_and_crate()
    before = max(psnr(map_looks(plain), scene), psnr(starting_looks(plain)[0], scene))
    assert psnr(map_looks(refined), scene) > before + 2


def test_a_moving_thing_is_in_no_view_that_refinement_keeps():
    camera, store = d435i(640, 480), ViewStore()
    scene = wall_and_crate()
    view, bare = scene.render(camera, HELD_OUT), wall_and_crate(None).render(camera, HELD_OUT)
    keyframe = Keyframe(0, 0.0, camera, view.colour, view.depth, Viewpoint(HELD_OUT, 0, np.eye(4)))
    store.add(replace(keyframe, moving=view.ids == scene.names.index("crate")))
    store.add(replace(keyframe, colour=bare.colour, depth=bare.depth))
    masked, truth = store.views
    used = masked.depth > 0
    assert used.sum() > 0.7 * np.count_nonzero(truth.depth)
    np.testing.assert_array_equal(masked.colour[used], truth.colour[used])
    np.testing.assert_array_equal(masked.depth[used], truth.depth[used])


def test_centres_and_occupancy_are_untouched(refined):
    plain = mapped(OFF)
    assert plain.appearance is None
    np.testing.assert_array_equal(drawn(refined), drawn(plain))
    assert pack(refined.fragments[0].submaps) == pack(plain.fragments[0].submaps)
    assert set(map(bytes, refined.appearance.looks[:, CENTRE])) <= set(map(bytes, drawn(plain)["mean"]))


def test_looks_are_saved_resumed_and_exported(refined, tmp_path):
    save_map(tmp_path / "map", refined)
    resumed = Pipeline(OFF, load_map(tmp_path / "map")).finish()
    export_map(SavedMap(resumed), "splat", tmp_path / "a.ply")
    opacities = PlyData.read(tmp_path / "a.ply")["vertex"]["opacity"]
    np.testing.assert_array_equal(np.sort(opacities), np.sort(map_looks(refined)[:, LOGIT.start]))
    assert np.isin(opacities, refined.appearance.looks[:, LOGIT]).mean() > 0.95


@pytest.mark.parametrize("scale", [1.0, 1.5])
def test_looks_follow_a_pose_correction(refined, scale):
    stage, turn = GaussianStage(OFF, refined), pose_from((3.0, -1.0, 0.4), (0.2, 0.1, 0.5, 0.8))
    motion, anchor = turn @ np.diag([scale, scale, scale, 1.0]), refined.fragments[0].submaps[0]
    stage.correct(PoseCorrection(np.array([anchor.id]), (motion @ anchor.anchor_pose)[None], np.array([0])))
    pose = motion @ HELD_OUT @ np.diag([1 / scale] * 3 + [1.0])
    before = psnr(map_looks(refined), wall_and_crate())
    assert psnr(map_looks(stage.state()), wall_and_crate(), pose) > before - 1


def test_a_repainted_thing_loses_its_old_look(refined):
    stage = fused(GaussianStage(OFF, refined), [*keyframes(wall_and_crate((40, 200, 40)), 10)] * 6)
    colours = drawn(stage.state())["colour"] / 255
    green = colours[:, 1] > colours[:, [0, 2]].max(axis=1) + 0.1
    assert green.sum() > 20
    np.testing.assert_allclose(map_looks(stage.state())[green, COLOUR], colours[green], atol=0.13)


@pytest.mark.parametrize("crate_stays", [False, True])
def test_views_from_before_a_change_do_not_spoil_the_looks(crate_stays):
    earlier, now = [wall_and_crate(), wall_and_crate(None)][:: -1 if crate_stays else 1]
    state, store = fused(GaussianStage(OFF), keyframes(now)).state(), ViewStore()
    for keyframe in keyframes(earlier):
        store.add(keyframe)
    looks, _ = fitting.fit(state, store.views, "cpu", lambda: False)
    assert psnr(looks, now) > psnr(starting_looks(state)[0], now)


def test_the_map_goes_on_during_a_live_round_and_what_has_gone_stays_gone(monkeypatch):
    go_on, fit = threading.Event(), fitting.fit
    monkeypatch.setattr(fitting, "PASSES", 1)
    monkeypatch.setattr(fitting, "fit", lambda *arguments: go_on.wait(60) and fit(*arguments))
    stage = GaussianStage(ON)
    refiner = Refiner(ON, stage)
    fused(stage, keyframes(wall_and_crate()), refiner)
    assert not refiner.poll()
    fused(stage, keyframes(wall_and_crate(None), 10))
    assert not refiner.poll()
    go_on.set()
    refiner._round.result()
    assert refiner.poll()
    looks, is_refined = starting_looks(stage.state())
    assert stage.appearance.looks[:, 0].min() < 1.8 < looks[:, 0].min()
    assert is_refined.mean() > 0.8


def test_no_step_is_taken_once_the_time_is_up():
    state = mapped(build_config(SETTINGS | {"refinement.seconds": 1e-12}))
    assert len(state.appearance.looks) == 0
    assert len(map_looks(state)) == len(drawn(state))


def test_a_full_gpu_costs_only_the_refinement(monkeypatch, caplog):
    def refuse(*_):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(fitting, "render", refuse)
    np.testing.assert_array_equal(drawn(mapped(ON)), drawn(mapped(OFF)))
    assert "out of GPU memory" in caplog.text


def test_views_that_show_nothing_are_harmless():
    stage = GaussianStage(ON)
    refiner, view = Refiner(ON, stage), next(keyframes(wall_and_crate()))
    fused(stage, [replace(view, depth=np.zeros_like(view.depth)), replace(view, depth=None)], refiner)
    refiner.refine()
    assert map_looks(stage.state()).shape == (0, 14)


def test_a_full_store_keeps_distinct_views_and_the_newest():
    store, views = ViewStore(len(POSES)), list(keyframes(wall_and_crate()))
    for keyframe in views + [views[0]] * 20 + [replace(views[0], colour=np.zeros_like(views[0].colour))]:
        store.add(keyframe)
    np.testing.assert_array_equal([view.viewpoint.pose for view in store.views], POSES[1:] + POSES[:1])
    assert not store.views[-1].colour.any()


def test_torch_is_not_loaded_while_refinement_is_off():
    script = """import sys
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.pipeline import Pipeline
import freeocc_ros.storage.exports
Pipeline(build_config({"semantics.enabled": False})).finish()
sys.exit("torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
