import sys

import numpy as np
import pytest
from PIL import Image

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.query.answers import Answer, Match, Status
from freeocc_ros.viewing.canvas import BACKGROUND
from freeocc_ros.viewing.cubes import Projection, draw_cubes
from freeocc_ros.viewing.cutaway import Cutaway
from freeocc_ros.viewing.marks import DETACHED_COLOUR, TRAIL_COLOUR, caption_of, colour_of, marks_of
from freeocc_ros.viewing.picture import write_picture
from freeocc_ros.viewing.rerun_scene import RerunScene
from scenes.film import film
from scenes.interior import FLOOR
from scenes.layouts import furnished_room
from scenes.paths import aimed, timed
from scenes.sensor import d435i

CONFIG = build_config({"semantics.enabled": False})
ROOM = furnished_room()


def mapped(poses):
    pipeline = Pipeline(CONFIG)
    pipeline.run(film(ROOM.scene, timed(poses), d435i(160, 120)))
    pipeline.finish()
    return pipeline.grid


@pytest.fixture(scope="module")
def grid():
    return mapped([*ROOM.stops, *(aimed((0, 0, 1), yaw, -0.4) for yaw in np.arange(0, 6.3, 0.7))])


@pytest.fixture(scope="module")
def part():
    return mapped(ROOM.stops[:2])


def recorded(path):
    from rerun.chunk import RrdReader

    logged = {}
    for chunk in RrdReader(path).stream():
        logged |= {(chunk.entity_path, name): rows[0] for name, rows in chunk.to_record_batch().to_pydict().items()}
    return logged


def cells_in(logged, space):
    paths = f"/{space}/voxels", f"/{space}/overhead"
    return sorted(cell for path in paths for cell in logged[path, "VoxelGridMap:voxel_indices"])


def answer(text, position, size, goal=None):
    match = Match(id=1, score=0.8, position=position, size=size, voxels=9, last_seen=0.0, centres=None, goal=goal)
    return Answer(text, Status.FOUND, "", [match])


CUP = answer("red cup", (1.45, 0.41, 0.78), (0.1, 0.1, 0.1), (0.9, 0.4, 0.0))


def test_nearer_cubes_hide_farther_ones_and_the_view_is_not_mirrored():
    cells = np.array([(0, 0, 0), (2, 0, 2), (0, 4, 0), (0, 0, 6)])
    colours = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)], np.uint8)
    projection = Projection.fitting(cells + 0.5, 0.1, (60, 60, 240, 240))  # from +x, so +y is to the right
    image = np.zeros((300, 300, 3), np.uint8)
    distance = draw_cubes(image, cells, colours, 1.0, projection)
    hidden, _, right, above = ((row, column) for column, row, _ in projection(cells + 0.5).astype(int))
    assert [image[hidden].argmax(), image[right].argmax()] == [1, 2]
    assert right[1] > hidden[1]
    assert above[0] < hidden[0]
    assert np.array_equal(np.isfinite(distance), image.any(axis=2))


@pytest.mark.parametrize(("x", "y"), [(1, 1), (-1, 1), (-1, -1), (1, -1)])
def test_the_ceiling_and_the_near_walls_go_and_the_rest_stays(grid, x, y):
    centres = grid.centres(grid.occupied()["cell"])
    kept = Cutaway(grid, FLOOR).keeps(centres, np.arctan2(y, x))
    outward, high = (centres[:, :2] * (x, y)) - (2.4, 1.9), (centres[:, 2] > 0.3) & (centres[:, 2] < 2.0)
    inward = -(centres[:, :2] * (x, y)) - (2.4, 1.9)
    assert (centres[:, 2] > 2.3).sum() > 1000
    assert not kept[centres[:, 2] > 2.3].any()
    assert kept[high & (outward > 0).any(axis=1)].mean() < 0.15
    assert kept[high & (inward > 0).any(axis=1)].mean() > 0.85
    assert kept[centres[:, 2] < 0.1].all()
    assert kept[ROOM.scene.box("table").contains(centres, 0.03)].all()


def test_a_small_match_is_faced_and_never_cut(grid):
    cutaway, marks = Cutaway(grid, FLOOR), marks_of([CUP, answer("lamp", (0, 0, 2.4), (1, 1, 0.5))])
    azimuth = cutaway.best_azimuth(marks)
    assert np.cos(azimuth) < 0
    assert cutaway.keeps(np.array([(0, 0, 2.4), (1, 1, 2.4)]), azimuth, marks).tolist() == [True, False]


def test_the_picture_marks_matches_in_both_views_and_nothing_unseen(grid, tmp_path):
    write_picture(tmp_path / "a.png", grid, CONFIG.robot, [CUP, Answer("bike\n\x1b\ud800" * 99, Status.NOT_SEEN, "")])
    picture = np.asarray(Image.open(tmp_path / "a.png"))
    for part in (picture[:, :1200], picture[70:600, 1200:]):
        counts = [(part == colour).all(axis=2).sum() for colour in (colour_of(0), TRAIL_COLOUR, colour_of(1))]
        assert min(counts[:2]) > 30
        assert counts[2] == 0


def test_a_map_with_no_floor_is_drawn_and_an_empty_one_is_refused(tmp_path):
    write_picture(tmp_path / "a.png", mapped([aimed((1, -0.5, 1.5), 0, -0.2)]), CONFIG.robot)
    assert (np.asarray(Image.open(tmp_path / "a.png"))[100:, :1200] != BACKGROUND).any(axis=2).mean() > 0.05
    with pytest.raises(UserError, match="nothing to draw"):
        write_picture(tmp_path / "b.png", VoxelGrid(0.05), CONFIG.robot)


def test_each_detached_part_is_drawn_in_a_frame_under_the_map(grid, part, tmp_path):
    write_picture(tmp_path / "a.png", grid, CONFIG.robot)
    write_picture(tmp_path / "b.png", grid, CONFIG.robot, [], {3: part, 8: part})
    alone, both = (np.asarray(Image.open(tmp_path / name)) for name in ("a.png", "b.png"))
    assert np.array_equal(both[: len(alone)], alone)
    for tile in np.split(both[len(alone) + 60 :], 2, axis=1):
        assert (tile == DETACHED_COLOUR).all(axis=2).mean() > 0.05
        assert (tile[150:-100, 100:-100] != BACKGROUND).any(axis=2).mean() > 0.1


def test_the_parts_of_an_empty_map_are_drawn(part, tmp_path):
    write_picture(tmp_path / "a.png", VoxelGrid(0.05), CONFIG.robot, [], {1: part, 2: VoxelGrid(0.05)})
    assert (np.asarray(Image.open(tmp_path / "a.png")) == DETACHED_COLOUR).all(axis=2).any()


def test_captions_are_one_short_line():
    assert caption_of(" red\n\tcup\x00 ") == "red cup"
    assert len(caption_of("cup " * 10**5)) == 32


def test_a_recording_holds_the_voxels_and_the_matches(grid, tmp_path):
    RerunScene(tmp_path / "a.rrd").show(grid, CONFIG.robot, [CUP])
    logged = recorded(tmp_path / "a.rrd")
    assert cells_in(logged, "map") == sorted(grid.occupied()["cell"].tolist())
    assert logged["/map/matches", "Boxes3D:labels"] == ["red cup 0.80"]
    np.testing.assert_allclose(logged["/map/matches", "Boxes3D:centers"], [CUP.matches[0].position], atol=1e-6)
    np.testing.assert_allclose(logged["/map/goals", "Arrows3D:origins"][0][:2], (0.9, 0.4), atol=1e-6)


def test_a_recording_keeps_a_detached_part_out_of_the_map_and_empties_it_once_joined(grid, part, tmp_path):
    scene = RerunScene(tmp_path / "a.rrd")
    scene.show(grid, CONFIG.robot, [], {3: part})
    logged = recorded(tmp_path / "a.rrd")
    assert cells_in(logged, "detached_part_3") == sorted(part.occupied()["cell"].tolist())
    assert cells_in(logged, "map") == sorted(grid.occupied()["cell"].tolist())
    scene.show(grid, CONFIG.robot, [])
    assert cells_in(recorded(tmp_path / "a.rrd"), "detached_part_3") == []


def test_without_rerun_the_error_names_both_ways_out(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    with pytest.raises(UserError, match=r"pip install rerun-sdk.*OUT\.png"):
        RerunScene(tmp_path / "a.rrd")
