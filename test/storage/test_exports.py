import re
from dataclasses import replace

import cv2
import numpy as np
import pyoctomap
import pytest
import trimesh
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.updates import VOXEL
from freeocc_ros.occupancy.grid import State, VoxelGrid
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.storage import octomap
from freeocc_ros.storage.exports import export_map
from freeocc_ros.storage.labels import MAX_LINES, Classes, read_classes
from freeocc_ros.storage.map_file import save_map
from freeocc_ros.storage.saved_map import SavedMap
from scenes.film import film
from scenes.layouts import furnished_room
from scenes.paths import timed
from scenes.sensor import d435i
from test.mapping_tools import update_of

FORMATS = ["npz", "ply", "splat", "nav2", "octomap", "tum"]
ROOM = furnished_room()
PATH = timed(ROOM.stops)


@pytest.fixture(scope="module")
def saved():
    config = build_config({"semantics.enabled": False, "robot.height": 1.0})  # the camera sees no higher
    pipeline = Pipeline(config)
    pipeline.run(film(ROOM.scene, PATH, d435i(240, 180)))
    return SavedMap(pipeline.finish(), config)


def exported(saved, format, path, classes=None):
    export_map(saved, format, path, classes)
    return path


def read_ply(path):
    header, _, body = path.read_bytes().partition(b"end_header\n")
    assert header.startswith(b"ply\nformat binary_little_endian 1.0\n")
    kinds = {"float": "<f4", "uchar": "u1", "int": "<i4"}
    rows = np.frombuffer(
        body, [(name, kinds[kind]) for kind, name in re.findall(r"property (\w+) (\w+)", header.decode())]
    )
    assert f"element vertex {len(rows)}\n".encode() in header
    return rows


def columns(rows, *names):
    return np.column_stack([rows[name] for name in names])


def grid_of(occupied, free, voxel=0.1):
    voxels = np.zeros(len(occupied), VOXEL)
    voxels["cell"], voxels["probability"] = np.reshape(occupied, (-1, 3)), 0.9
    grid = VoxelGrid(voxel)
    grid.apply(update_of(voxels, voxel, free))
    return grid


def read_tree(path):
    tree = pyoctomap.OcTree(1.0)
    assert tree.readBinary(str(path))
    return tree


def tree_states(tree, points):
    return np.array([State.UNKNOWN, State.FREE, State.OCCUPIED])[tree.getLabels(np.asarray(points, float)) + 1]


def test_npz_holds_voxel_centres_of_surfaces_and_of_the_air(saved, tmp_path):
    arrays = np.load(exported(saved, "npz", tmp_path / "a.npz"))
    assert "label" not in arrays
    for name, state in (("occupied", State.OCCUPIED), ("free", State.FREE)):
        assert (saved.grid.states(arrays[name]) == state).all()
        np.testing.assert_allclose(arrays[name] / 0.05 % 1, 0.5, atol=1e-3)
    sofa = ROOM.scene.box("sofa")
    assert sofa.contains(arrays["occupied"], 0.05).sum() > 500
    assert (np.linalg.norm(arrays["free"] - (1.0, 0.0, 0.5), axis=1) < 0.05).any()


def test_labels_index_the_lines_of_their_file(saved, tmp_path):
    class ByHeight:
        def label(self, names):
            return np.where(saved.grid.occupied()["cell"][:, 2] < 0, names.index("floor"), names.index("thing"))

    tagged = SavedMap(replace(saved.state, patches=replace(saved.state.patches, encoder="any")))
    tagged.query = ByHeight()
    (tmp_path / "classes.txt").write_text("# rooms\nthing\n\nfloor\n")
    classes = read_classes(tmp_path / "classes.txt")
    arrays = np.load(exported(tagged, "npz", tmp_path / "a.npz", classes))
    np.testing.assert_array_equal(arrays["label"], np.where(arrays["occupied"][:, 2] < 0, 3, 1))
    np.testing.assert_array_equal(
        read_ply(exported(tagged, "ply", tmp_path / "a.ply", classes))["label"], arrays["label"]
    )


def test_labels_need_semantics_and_a_format_that_holds_them(saved, tmp_path):
    with pytest.raises(UserError, match="geometry only"):
        export_map(saved, "npz", tmp_path / "a", Classes(["floor"]))
    with pytest.raises(UserError, match="holds no labels"):
        export_map(saved, "tum", tmp_path / "a", Classes(["floor"]))
    assert not list(tmp_path.iterdir())


def test_tum_is_the_cameras_path(saved, tmp_path):
    rows = np.loadtxt(exported(saved, "tum", tmp_path / "a.txt"))
    np.testing.assert_allclose(rows[:, 0], PATH.stamps, rtol=0, atol=1e-6)
    np.testing.assert_allclose(rows[:, 1:4], PATH.poses[:, :3, 3], atol=1e-5)
    np.testing.assert_allclose(Rotation.from_quat(rows[:, 4:]).as_matrix(), PATH.poses[:, :3, :3], atol=1e-5)


def test_ply_has_every_voxel_in_its_colour(saved, tmp_path):
    rows = read_ply(exported(saved, "ply", tmp_path / "a.ply"))
    points = columns(rows, "x", "y", "z")
    assert len(points) == len(saved.grid.occupied())
    assert (saved.grid.states(points) == State.OCCUPIED).all()
    on_cup = columns(rows, "red", "green", "blue")[ROOM.scene.box("red cup").contains(points, 0.01)].astype(int)
    assert (on_cup[:, 0] - on_cup[:, 1:].max(axis=1)).max() > 80


def test_splats_decode_to_the_gaussians(saved, tmp_path):
    rows = read_ply(exported(saved, "splat", tmp_path / "a.ply"))
    gaussians = saved.gaussians[saved.gaussians["support"] > 0]
    assert rows.dtype.itemsize == 62 * 4
    axes = Rotation.from_quat(columns(rows, "rot_1", "rot_2", "rot_3", "rot_0")).as_matrix()
    axes = axes * np.exp(columns(rows, "scale_0", "scale_1", "scale_2"))[:, None]
    covariance = (axes @ axes.transpose(0, 2, 1))[(slice(None), *np.triu_indices(3))]
    np.testing.assert_allclose(covariance, gaussians["covariance"], atol=1e-7)
    np.testing.assert_array_equal(columns(rows, "x", "y", "z"), gaussians["mean"])
    colours = 255 * (0.5 + 0.28209479177 * columns(rows, "f_dc_0", "f_dc_1", "f_dc_2"))
    np.testing.assert_allclose(colours, gaussians["colour"], atol=0.01)
    assert np.median(1 / (1 + np.exp(-rows["opacity"]))) > 0.5


@pytest.mark.parametrize("name", ["room.yaml", "no: é #1", "room.pgm"])
def test_nav2_loads_as_its_map_server_would(saved, tmp_path, name):
    fields = yaml.safe_load(exported(saved, "nav2", tmp_path / name).read_bytes())
    pixels = cv2.imdecode(np.fromfile(tmp_path / fields["image"], np.uint8), cv2.IMREAD_UNCHANGED)
    assert (fields["mode"], fields["negate"], fields["origin"][2]) == ("trinary", 0, 0)

    def state_at(x, y):
        column, row = ((np.array([x, y]) - fields["origin"][:2]) / fields["resolution"]).astype(int)
        darkness = 1 - pixels[-1 - row, column] / 255
        return (
            "occupied" if darkness > fields["occupied_thresh"] else "free" if darkness < fields["free_thresh"] else "?"
        )

    assert [state_at(0.3, -1.3), state_at(1.5, -0.6), state_at(-2.9, 0.0)] == ["occupied", "free", "?"]


def test_octomap_reads_the_room_back_and_could_not_prune_it_further(saved, tmp_path):
    tree = read_tree(exported(saved, "octomap", tmp_path / "a.bt"))
    points = saved.grid.centres(np.random.default_rng(0).integers((-60, -50, -5), (60, 50, 40), (20_000, 3)))
    assert tree.getResolution() == 0.05
    assert set(saved.grid.states(points)) == set(State)
    np.testing.assert_array_equal(tree_states(tree, points), saved.grid.states(points))
    assert tree.writeBinary(str(tmp_path / "again.bt"))  # which prunes first
    assert (tmp_path / "again.bt").read_bytes().partition(b"\ndata\n")[2] == octomap.encode(saved.grid)


CELLS = st.lists(st.tuples(*[st.integers(-9, 9) | st.sampled_from([-32768, 32767, 4096])] * 3), max_size=20)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(CELLS, CELLS, st.integers(0, 17))
def test_any_grid_survives_octomap(tmp_path_factory, occupied, free, side):
    cube = np.indices((side,) * 3).reshape(3, -1).T
    grid = grid_of([*occupied, *(cube - 16)], [*free, *cube])
    path = tmp_path_factory.getbasetemp() / "any.bt"
    path.write_bytes(octomap.binary_file(grid))
    cells = np.array([*occupied, *free, *cube[::7], *(cube[::7] - 16), (0, 0, 0)])
    points = grid.centres(np.clip(np.vstack([cells, cells + 1]), -32768, 32767))
    np.testing.assert_array_equal(tree_states(read_tree(path), points), grid.states(points))


@pytest.mark.parametrize("cell", [(32768, 0, 0), (0, 0, -32769)])
def test_octomap_refuses_what_its_keys_cannot_reach(cell):
    with pytest.raises(UserError, match="only 3277 m from the origin"):
        octomap.encode(grid_of([cell], []))


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_has_exactly_its_name_and_never_replaces_a_map(saved, tmp_path, format):
    written = export_map(saved, format, tmp_path / "out")
    assert written[0] == tmp_path / "out"
    assert sorted(tmp_path.iterdir()) == written
    for path in written:
        path.unlink()
    save_map(written[-1], saved.state)
    before = written[-1].read_bytes()
    with pytest.raises(UserError, match="is a map file"):
        export_map(saved, format, tmp_path / "out")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_an_export_never_replaces_its_input(saved, tmp_path):
    (tmp_path / "robot.yaml").write_text("robot: {radius: 0.3}")
    (tmp_path / "link.yaml").symlink_to(tmp_path / "robot.yaml")
    with pytest.raises(UserError, match="inputs"):
        export_map(saved, "nav2", tmp_path / "link.yaml", inputs=[tmp_path / "robot.yaml"])
    assert (tmp_path / "robot.yaml").read_text() == "robot: {radius: 0.3}"


def test_a_full_disk_leaves_the_old_export(saved, tmp_path, monkeypatch):
    def fill_disk(stream, **_):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "a.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fill_disk)
    with pytest.raises(UserError, match="No space left"):
        export_map(saved, "npz", tmp_path / "a.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    "text",
    [
        "wall\n\ncafé table",
        "\ufeffwall\r\n\r\ncafé table\r\n\r\n",
        '"wall",\r,\r café\u00a0 table;\r',
        "wall\n#\ncafé table\n",
    ],
)
def test_class_files_as_people_save_them(tmp_path, text):
    (tmp_path / "classes.txt").write_bytes(text.encode())
    assert read_classes(tmp_path / "classes.txt").lines == ["wall", "", "café table"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b" \n", "names no class"),
        ("wall".encode("utf-16"), "line 1, is not UTF-8"),
        ("wall\ncafé".encode("cp1252"), "line 2, is not UTF-8"),
        (b"wall\n" * (MAX_LINES + 1), "limit"),
        (b"wall " * 100, "over 200 characters"),
    ],
    ids=range(5),
)
def test_unusable_class_files(tmp_path, content, complaint):
    (tmp_path / "classes.txt").write_bytes(content)
    with pytest.raises(UserError, match=complaint):
        read_classes(tmp_path / "classes.txt")


def test_the_mesh_is_closed_faces_outwards_and_lies_on_the_true_surface(saved, tmp_path):
    mesh = trimesh.load(exported(saved, "mesh", tmp_path / "a.ply"), process=False)
    assert (np.unique(mesh.edges_sorted, axis=0, return_counts=True)[1] % 2 == 0).all()
    assert mesh.volume > 0
    table, cup = ROOM.scene.box("table"), ROOM.scene.box("red cup")
    over_table = (np.abs(mesh.vertices - table.centre)[:, :2] < 0.2).all(axis=1) & (mesh.vertices[:, 2] > 0.6)
    assert np.median(np.abs(mesh.vertices[over_table, 2] - table.high[2])) < 0.015
    red, green, *_ = np.median(mesh.visual.vertex_colors[cup.contains(mesh.vertices)], axis=0)
    assert red > 2 * green
    upright = trimesh.load(exported(saved, "mesh", tmp_path / "a.GLB"), "glb")
    np.testing.assert_allclose(upright.bounds[:, :2], mesh.bounds[:, ::2], atol=1e-5)
    with pytest.raises(UserError, match=r"\.ply or \.glb"):
        exported(saved, "mesh", tmp_path / "a.obj")
