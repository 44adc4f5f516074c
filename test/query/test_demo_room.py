"""The bundled bag, mapped once with the real model and default settings."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.map.index import VoxelSet
from freeocc_ros.map.splats import SUBVOXELS
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.query import vocabulary
from freeocc_ros.query.phrases import Thing
from freeocc_ros.recordings.opening import open_recording
from freeocc_ros.semantics.text_encoder import TextEncoder
from freeocc_ros.storage.saved_map import SavedMap

DEMO = Path(__file__).parents[2] / "demo"
OBJECTS = json.loads((DEMO / "room.json").read_text())["objects"]


def within(name, points, margin=0.05):
    boxes = [thing for thing in OBJECTS if thing["name"] == name]
    return np.any(
        [
            (np.abs(np.subtract(points, box["centre"])) <= np.divide(box["size"], 2) + margin).all(axis=-1)
            for box in boxes
        ],
        axis=0,
    )


@pytest.fixture(scope="module")
def state():
    pipeline = Pipeline(Config())
    pipeline.run(open_recording(DEMO / "room", Config().input).frames())
    return pipeline.finish()


@pytest.fixture(scope="module")
def stage(state):
    return SavedMap(state).query


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Where is the red cup?", "red cup"),
        ("YELLOW MUG", "yellow cup"),
        ("a couch", "sofa"),
        ("TV", "television"),
        ("guitar", "guitar"),
        ("lamp near the sofa", "lamp"),
        ("teddy bears", "teddy bear"),
    ],
)
def test_the_first_match_is_the_thing_and_little_else(stage, text, name):
    match = stage.ask(text).matches[0]
    assert within(name, match.position)
    assert within(name, match.centres, 0.08).mean() > 0.8
    assert 0.5 < match.score <= 1


def test_two_of_a_kind_are_two_matches(stage):
    for text, names in (("cups on the table", ("red cup", "yellow cup")), ("chair", ("chair",))):
        first, second = stage.ask(text).matches
        assert first.position[1] * second.position[1] < 0
        assert all(any(within(name, match.position) for name in names) for match in (first, second))


def test_a_purpose_finds_a_seat_and_a_goal_faces_it(stage):
    match = stage.ask("something to sit on").matches[0]
    assert within("chair", match.position) or within("sofa", match.position)
    x, y, yaw = match.goal
    assert np.arctan2(match.position[1] - y, match.position[0] - x) == pytest.approx(yaw)


@pytest.mark.parametrize("text", ["blue cup", "cup on the sofa", "violin", "bed", "dog", "bicycle", "refrigerator"])
def test_what_is_not_there_is_not_found(stage, text):
    assert not stage.ask(text).found


def test_things_taken_away_leave_no_ghost_on_what_they_stood_on(state):
    stage = SavedMap(state).query
    voxels, update = stage.grid.occupied(), stage.grid.snapshot()
    cups = within("red cup", voxels["point"], 0.04) | within("yellow cup", voxels["point"], 0.04)
    gone = voxels[
        (cups & (voxels["point"][:, 2] > 0.725)) | (within("guitar", voxels["point"]) & (voxels["point"][:, 2] > 0))
    ]
    owners = np.arange(len(update.blocks)).repeat(update.counts)
    kept = ~VoxelSet.of(gone["cell"].copy()).holds(8 * update.blocks[owners] + update.splats["position"] // SUBVOXELS)
    counts = np.bincount(owners[kept], minlength=len(update.blocks))
    stage.apply_voxels(replace(update, complete=False, counts=counts, splats=update.splats[kept]))
    assert [text for text in ("red cup", "cup", "guitar") if stage.ask(text).found] == []


def test_the_inventory_lists_the_furniture(stage):
    counts = {entry.name: entry.count for entry in stage.inventory()}
    assert [counts.get(name) for name in ("sofa", "chair", "cup", "guitar", "bicycle")] == [1, 2, 2, 1, None]


def test_the_namers_words_join_the_inventory_only_where_they_fit(state):
    stage = SavedMap(replace(state, patches=replace(state.patches, names=["mugs", "giraffe"]))).query
    names = {entry.name for entry in stage.inventory()}
    assert "mug" in names
    assert "giraffe" not in names


def test_labels_follow_the_furniture(stage):
    names = ["floor", "sofa", "table", "guitar", "wall"]
    labels, points = stage.label(names), stage.grid.occupied()["point"]
    for name in ("sofa", "table", "guitar"):
        assert (labels[within(name, points, 0.0) & (points[:, 2] > 0.1)] == names.index(name)).mean() > 0.7
    assert (labels[np.abs(points[:, 2] + 0.025) < 0.02] == 0).mean() > 0.7


def test_the_shipped_embeddings_are_the_default_models_of_the_word_list():
    encoder, shipped = TextEncoder(Config().semantics.model, exact=True), vocabulary.shipped_vocabulary()
    folder = Path(vocabulary.__file__).parent
    lines = [line for name in ("vocabulary.txt", "room_kinds.txt") for line in (folder / name).read_text().splitlines()]
    assert shipped.names == [line for line in lines if line and not line.startswith("#")]
    fresh = encoder.encode([Thing(name).prompt for name in shipped.names[::90]])
    np.testing.assert_allclose(shipped.embeddings[::90], fresh, atol=1e-3)


def test_another_models_vocabulary_is_embedded_once(tmp_path, monkeypatch):
    class Encoder:
        texts = 0

        def encode(self, texts):
            self.texts += len(texts)
            return np.eye(8, dtype=np.float32)[[len(text) % 8 for text in texts]]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first, second = Encoder(), Encoder()
    np.testing.assert_array_equal(*(vocabulary.vocabulary_for(encoder).embeddings for encoder in (first, second)))
    assert first.texts > 100 > second.texts
