"""A room mapped in two parts. Views are tagged with the vocabulary's own embeddings, so no model runs."""

import functools

import numpy as np

from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import MAIN, Keyframe, PoseCorrection, Viewpoint
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.core.updates import FeatureView
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.query.vocabulary import shipped_vocabulary
from scenes.layouts import furnished_room
from scenes.paths import look_at
from scenes.sensor import d435i

CAMERA = d435i(160, 120)
ROOM = furnished_room().scene
PART = 7
PART_FROM_MAP = pose_from((20.0, 5.0, 0.0), (0.0, 0.0, 0.0, 1.0))
JOIN = PoseCorrection(np.array([PART]), np.eye(4)[None], np.array([MAIN]))


@functools.cache
def view_of(name, fragment, id):
    """A keyframe that faces an object, and its features. Each fragment has one submap, of its own id."""
    return tagged_view(ROOM, ROOM.box(name).centre, fragment, id)


def tagged_view(scene, target, fragment, id, eye=(0.0, 0.3, 1.2)):
    pose, anchor = look_at(eye, target), PART_FROM_MAP if fragment else np.eye(4)
    view, viewpoint = scene.render(CAMERA, pose), Viewpoint(anchor @ pose, fragment, anchor, fragment)
    vocabulary = shipped_vocabulary()
    words = np.array([vocabulary.names.index(one if one in vocabulary.names else "wall") for one in ROOM.names])
    features = vocabulary.embeddings[words[view.ids[2::4, 2::4]]].astype(np.float16)
    return (
        Keyframe(id, 100.0 + id, CAMERA, view.colour, view.depth, viewpoint),
        FeatureView(Config().semantics.model, id, viewpoint, CAMERA, view.depth, features),
    )


def views():
    """The table is only in the map, the sofa only in the part, and the cabinet in both."""
    plan = [("table", MAIN), ("cabinet", MAIN), ("cabinet", PART), ("sofa", PART)]
    return [view_of(name, fragment, id) for id, (name, fragment) in enumerate(plan)]


def show(stage, views):
    for keyframe, features in views:
        stage.fuse(keyframe)
        stage.tag(features)
    return stage


def two_parts():
    return show(GaussianStage(Config()), views())
