"""A saved map in other programs' formats."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.rotations import quaternion_from_matrix
from freeocc_ros.core.updates import UNSCALED
from freeocc_ros.navigation.ground import ground_map
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.refinement.looks import map_looks
from freeocc_ros.storage import nav2, octomap, ply
from freeocc_ros.storage.files import check_writable, replacing
from freeocc_ros.storage.labels import Classes
from freeocc_ros.storage.map_file import is_map_file
from freeocc_ros.storage.saved_map import SavedMap

log = logging.getLogger(__name__)


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Whatever is made from a map may replace neither a map nor a file that it is made from."""
    check_writable(path)
    if is_map_file(path):
        raise UserError(f"{path} is a map file, so it was left alone. Choose another name.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise UserError(f"{path} is one of this command's inputs, so it was left alone. Choose another name.")


def export_map(
    saved: SavedMap, format: str, output: Path, classes: Classes | None = None, inputs: Iterable[Path] = ()
) -> list[Path]:
    """Returns the files written. `inputs` are files that must not be among them."""
    if classes and format not in ("npz", "ply"):
        raise UserError(f"The {format} format holds no labels. Leave out --labels, or use npz or ply.")
    inputs = list(inputs)
    check_output(output, inputs)
    if format == "nav2":
        return _export_nav2(saved, output, inputs)
    labels = label_voxels(saved, classes) if classes else None
    with replacing(output) as stream:
        match format:
            case "npz":
                _write_npz(stream, saved.grid, labels)
            case "ply":
                ply.write_cloud(stream, saved.grid, labels)
            case "splat":
                ply.write_splats(stream, map_looks(saved.state))
            case "mesh":
                stream.write(_mesh_file(saved.grid, output))
            case "octomap":
                stream.write(octomap.binary_file(saved.grid))
            case "tum":
                write_tum(stream, saved.state.tracking.trajectory)
            case _:
                raise UserError(f"There is no format '{format}'. Use npz, ply, splat, mesh, nav2, octomap or tum.")
    return [output]


def label_voxels(saved: SavedMap, classes: Classes) -> Array:
    """The line of the class that best fits each of `saved.grid.occupied()`."""
    if not saved.state.patches.encoder:
        raise UserError("This map has geometry only, so it can't be labelled. Map again without --no-semantics.")
    return classes.line_numbers(saved.query.label(classes.names))


def _export_nav2(saved: SavedMap, output: Path, inputs: list[Path]) -> list[Path]:
    if not saved.grid.scaled:
        raise UserError(UNSCALED)
    image = output.with_name(f"{output.stem if output.suffix.lower() in ('.yaml', '.yml') else output.name}.pgm")
    check_output(image, inputs)
    ground = ground_map(saved.grid, saved.config.robot)
    if ground.floor is None:
        log.warning("No floor was found, so no cell is free. If the camera saw none, set robot.camera_height.")
    with replacing(output) as description, replacing(image) as pixels:
        description.write(nav2.description(ground, image.name))
        description.flush()  # a full disk must show before the image is replaced
        pixels.write(nav2.image(ground))
    return [output, image]


def _mesh_file(grid: VoxelGrid, output: Path) -> bytes:
    from freeocc_ros.storage.mesh import mesh_file

    if (kind := output.suffix.lower()[1:]) not in ("ply", "glb"):
        raise UserError(f"{output} must end in .ply or .glb, which says what kind of mesh to write.")
    if not len(grid.occupied()):
        raise UserError("The map has no occupied voxels, so there is no mesh.")
    return mesh_file(grid, kind)


def _write_npz(stream: BinaryIO, grid: VoxelGrid, labels: Array | None) -> None:
    cells = {"occupied": grid.occupied()["cell"], "free": grid.free_cells()}
    arrays: dict[str, Any] = {name: grid.centres(held).astype(np.float32) for name, held in cells.items()}
    if labels is not None:
        arrays["label"] = labels
    np.savez(stream, voxel=grid.voxel, **arrays)


def write_tum(stream: BinaryIO, trajectory: Trajectory) -> None:
    if not len(trajectory.stamps):
        raise UserError(
            "This map holds no trajectory. Make it with `freeocc map`, or save it while the slam node runs."
        )
    rows = np.column_stack([trajectory.stamps, trajectory.poses[:, :3, 3], quaternion_from_matrix(trajectory.poses)])
    np.savetxt(stream, rows, ["%.6f"] * 4 + ["%.8f"] * 4, header="timestamp tx ty tz qx qy qz qw")
