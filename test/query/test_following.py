"""The query stage on built maps, whose patches carry the vocabulary's own embeddings."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.config import Config
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.patches import Crop, PatchUpdate, quantise
from freeocc_ros.core.updates import MOVING, UNTAGGED, VOXEL
from freeocc_ros.query.labelling import classify
from freeocc_ros.query.stage import UNLABELLED, QueryStage
from freeocc_ros.query.vocabulary import shipped_vocabulary
from test.mapping_tools import as_set, update_of

VOXEL_M = 0.05
VOCABULARY = shipped_vocabulary()


class World:
    def __init__(self):
        self.stage, self.patches, self.voxels = QueryStage(Config()), 0, {}

    def add(self, word, low, high, colour=(120, 120, 120)):
        """A box of voxels, from cell `low` up to `high`, in patches of four a side."""
        cells = np.mgrid[tuple(map(slice, low, high))].reshape(3, -1).T
        voxels = np.zeros(len(cells), VOXEL)
        voxels["cell"], voxels["point"], voxels["colour"], voxels["probability"] = (
            cells,
            (cells + 0.5) * VOXEL_M,
            colour,
            1,
        )
        voxels["patch"], voxels["last_seen"] = UNTAGGED, 7.0
        if word:
            _, members, sizes = np.unique((cells - low) // 4, axis=0, return_inverse=True, return_counts=True)
            voxels["patch"], ids = self.patches + members.ravel(), self.patches + np.arange(len(sizes))
            self.patches += len(sizes)
            features = np.tile(VOCABULARY.embeddings[VOCABULARY.names.index(word)], (len(ids), 1))
            weights = 30 * sizes.astype(np.float32)
            self.stage.apply_patches(PatchUpdate(Config().semantics.model, False, ids, *quantise(features), weights))
        self.update(voxels)
        return voxels

    def update(self, voxels, complete=False):
        self.voxels = ({} if complete else self.voxels) | {tuple(one["cell"].tolist()): one for one in voxels.copy()}
        held = np.array(list(self.voxels.values()), VOXEL)
        touched = as_set(voxels["cell"] >> 3)
        held = held[[tuple(block) in touched for block in (held["cell"] >> 3).tolist()]]
        self.stage.apply_voxels(update_of(held, VOXEL_M, complete=complete))

    def ask(self, text):
        while self.stage.refresh():
            pass
        return self.stage.ask(text)


@pytest.fixture
def world():
    return World()


def test_before_any_feature_the_answers_are_empty_and_say_why(world):
    assert "0% of the map is tagged" in world.ask("chair").message
    world.add(None, (0, 0, 0), (4, 4, 4))
    assert not world.ask("chair").found
    assert (world.stage.inventory(), world.stage.tagged_share) == ([], 0)
    assert world.stage.label(["chair"]).tolist() == [UNLABELLED] * 64
    assert world.stage.semantic_colours().shape == (64, 3)


@pytest.mark.parametrize(
    ("text", "cause"), [(" ", "names nothing"), ("cup " * 250_000, "over 200 characters")], ids=["empty", "long"]
)
def test_unusable_text_gets_a_clear_message(world, text, cause):
    answer = world.ask(text)
    assert not answer.found
    assert cause in answer.message
    assert len(answer.text) <= 200


def test_an_absent_thing_is_not_found_and_the_tagged_share_is_told(world):
    world.add("chair", (0, 0, 0), (8, 8, 8))
    world.add(None, (200, 0, 0), (208, 8, 8))
    answer = world.ask("bicycle")
    assert (answer.found, answer.matches) == (False, [])
    assert "50% of the map is tagged" in answer.message
    assert [entry.name for entry in world.stage.inventory()] == ["chair"]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.tuples(*[st.integers(50, 70) | st.integers(-75, -55) | st.integers(-5000, 5000)] * 3))
def test_a_thing_is_one_whole_match_wherever_it_stands(low):
    world = World()
    world.add("sofa", low, np.add(low, (16, 8, 8)))
    (match,) = world.ask("sofa").matches
    assert (match.voxels, match.last_seen) == (16 * 8 * 8, 7.0)
    np.testing.assert_allclose(match.position, np.add(low, (8, 4, 4)) * VOXEL_M, atol=1e-3)
    np.testing.assert_allclose(match.size, (0.8, 0.4, 0.4), atol=VOXEL_M)
    assert [entry.count for entry in world.stage.inventory()] == [1]


def test_ids_last_through_growth_and_a_loop_closure_and_a_removed_thing_is_gone(world):
    def ids_from_west():
        return [match.id for match in sorted(world.ask("chairs").matches, key=lambda match: match.position)]

    west, east = world.add("chair", (0, 0, 0), (8, 8, 8)), world.add("chair", (20, 0, 0), (28, 8, 8))
    ids = ids_from_west()
    assert len(set(ids)) == 2
    back = world.add("chair", (0, 0, 8), (4, 8, 16))
    assert ids_from_west() == ids
    moved = np.concatenate([west, east, back])
    moved["cell"] += (0, 200, 0)
    moved["point"] += (0, 10, 0)
    world.update(moved, complete=True)
    assert ids_from_west() == ids
    assert world.ask("chair").matches[0].position[1] == pytest.approx(10.2)
    moved["probability"] = moved["cell"][:, 0] >= 20
    world.update(moved)
    assert ids_from_west() == ids[1:]


def test_a_new_feature_or_a_reset_changes_the_answer(world):
    ids = np.unique(world.add("chair", (0, 0, 0), (8, 8, 8))["patch"])
    assert world.ask("chair").found
    features = np.tile(VOCABULARY.embeddings[VOCABULARY.names.index("bicycle")], (len(ids), 1))
    world.stage.apply_patches(PatchUpdate(Config().semantics.model, False, ids, *quantise(features), np.ones(len(ids))))
    assert (world.ask("chair").found, world.ask("bicycle").found) == (False, True)
    world.stage.apply_patches(PatchUpdate())
    assert not world.ask("bicycle").found


def test_relations(world):
    world.add("bench", (0, 0, 14), (24, 16, 15), (150, 100, 50))
    heights = {"on": (15, 18), "under": (0, 3), "above": (40, 43)}
    for x, (bottom, top) in zip((2, 10, 18), heights.values(), strict=True):
        world.add("banana", (x, 6, bottom), (x + 3, 9, top), (230, 220, 20))
    world.add("banana", (90, 6, 15), (93, 9, 18), (230, 220, 20))

    def found(relation):
        return sorted(
            round(match.centres[:, 2].min() / VOXEL_M - 0.5)
            for match in world.ask(f"banana {relation} the bench").matches
        )

    assert len(world.ask("banana").matches) == 4
    assert [found(relation) for relation in ("on", "under", "above", "near")] == [[15], [0], [15, 40], [0, 15]]
    assert "not in that place" in world.ask("bench on a bench").message
    assert "the thing to find it by" in world.ask("banana on the piano").message


def test_the_colouring_follows_the_legend_and_untagged_voxels_borrow(world):
    world.add("chair", (0, 0, 0), (8, 8, 8))
    world.add(None, (0, 0, 8), (8, 8, 10))
    world.add("bicycle", (30, 0, 0), (38, 8, 4))
    legend = world.stage.inventory()
    assert [(entry.name, entry.voxels) for entry in legend] == [("chair", 640), ("bicycle", 256)]
    assert world.stage.semantic_colours().tolist() == [list(legend[0].colour)] * 640 + [list(legend[1].colour)] * 256


def test_a_moving_thing_borrows_no_feature_and_is_not_counted_as_untagged(world):
    world.add("chair", (0, 0, 0), (8, 8, 8))
    sitter = world.add(None, (0, 0, 8), (8, 8, 10))
    sitter["patch"] = MOVING
    world.update(sitter)
    assert (world.ask("chair").matches[0].voxels, world.stage.tagged_share) == (512, 1)
    assert len(world.stage.grid.occupied()) == 640


def test_a_faint_spill_does_not_win_a_plain_surface():
    vivid, plain, spilt_on, others = [0.12, 0.02], [0.02, 0.05], [0.055, 0.045], [[0.02, 0.02]] * 9
    assert classify(np.array([vivid, plain, spilt_on, *others]))[:3].tolist() == [0, 1, 1]


@pytest.fixture(scope="module")
def yard():
    """Three bicycles in a row along x, the middle one largest and red, and a bench beyond the last."""
    world = World()
    world.add("bicycle", (0, 0, 0), (8, 4, 8), (240, 240, 240))
    world.add("bicycle", (30, 0, 0), (44, 4, 12), (200, 20, 20))
    world.add("bicycle", (60, 0, 0), (66, 4, 6), (240, 240, 240))
    world.add("bench", (76, 0, 0), (90, 8, 8))
    world.ask("bench")
    return world.stage


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        ("the nearest bicycle", [0]),
        ("the farthest bicycle", [60]),
        ("the bicycle nearest the bench", [60]),
        ("the white bicycle farthest from the bench", [0]),
        ("the biggest bicycle", [30]),
        ("the smallest bicycle", [60]),
        ("not the white bicycle", [30]),
        ("bicycles that are not near the bench", [0, 30]),
        ("the bicycle between the bench and the red bicycle", [60]),
        ("a bench or a red bicycle", [30, 76]),
        ("what is near the bench?", [60]),
        ("red mug", []),
        ("blue bicycle", []),
        ("bicycle in the bedroom", []),
        ("the bicycle nearest the piano", []),
    ],
)
def test_every_word_counts(yard, text, starts):
    answer = yard.ask(text, origin=(-1.0, 0.0))
    assert sorted(round(match.centres[:, 0].min() / VOXEL_M - 0.5) for match in answer.matches) == starts
    assert answer.status == ("found" if starts else "not_seen")
    assert all(match.distance == pytest.approx(match.position[0] + 1, abs=0.03) for match in answer.matches)


def test_a_count_a_query_and_the_inventory_agree_whatever_the_limit_on_matches(yard):
    yard.configure(build_config({"query.max_matches": 2}))
    count, plain = yard.ask("How many bicycles are there?"), yard.ask("bicycle")
    yard.configure(Config())
    assert (len(count.matches), len(plain.matches), plain.message) == (3, 2, "Found 3, and gave the best 2.")
    assert {entry.name: entry.count for entry in yard.inventory()} == {"bicycle": 3, "bench": 1}


def test_a_crop_that_frames_a_thing_moves_its_score_and_is_its_picture(world):
    ids = np.unique(world.add("chair", (0, 0, 0), (8, 8, 8))["patch"])
    jpeg = cv2.imencode(".jpg", np.full((100, 100, 3), (0, 0, 200), np.uint8))[1].ravel()

    def with_crop_of(word):
        (code,), (scale,) = quantise(VOCABULARY.embeddings[[VOCABULARY.names.index(word)]])
        crop = Crop(0, ids, np.tile(np.uint8([50, 50, 200, 200]), (len(ids), 1)), code, scale, jpeg)
        world.stage.apply_patches(replace(world.stage._patches, complete=False, crops=[crop], **rows))
        return world.ask("chair").matches[0]

    held = world.stage._patches
    rows = {"ids": ids, **{name: getattr(held, name)[ids] for name in ("codes", "scales", "weights")}}
    doubted, confirmed = with_crop_of("banana"), with_crop_of("chair")
    assert doubted.score < confirmed.score
    shown = cv2.imdecode(np.frombuffer(confirmed.picture, np.uint8), cv2.IMREAD_COLOR)
    np.testing.assert_allclose(shown[len(shown) // 2, len(shown) // 2], (0, 0, 200), atol=5)
