"""The map in Rerun: in a window, or as a recording to open elsewhere."""

import io
import os
import sysconfig
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.navigation.ground import ground_map
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.query.answers import Answer, Room
from freeocc_ros.storage.files import replacing
from freeocc_ros.viewing.canvas import BACKGROUND
from freeocc_ros.viewing.cubes import DEFAULT_EYE, Eye
from freeocc_ros.viewing.cutaway import Cutaway
from freeocc_ros.viewing.marks import TRAIL_COLOUR, Colour, Mark, marks_of, trail_runs
from freeocc_ros.viewing.plan import colour_cells

_GOAL_ARROW_M = 0.4
_MAP = "map"
_PHOTO_SIZE = (192, 192)
_DETACHED_BACKGROUND = (58, 36, 12)


class RerunScene:
    """Everything is logged as static, so each `show` replaces the last and a long run needs no more memory."""

    def __init__(self, output: Path | None, eye: Eye = DEFAULT_EYE) -> None:
        """With no output, it opens a window."""
        if not find_spec("rerun"):
            raise UserError("This needs Rerun: pip install rerun-sdk. To draw a picture instead, add -o OUT.png.")
        import rerun

        self._rerun, self._output, self._eye = rerun, output, eye
        self._stream = rerun.RecordingStream("freeocc")
        self._eyes: dict[str, Any] = {}  # the first view of each space in the layout
        if output:
            self._bytes = rerun.binary_stream(self._stream)
        else:
            # Rerun looks for its viewer on PATH, which lacks a virtual environment that was not activated.
            os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
            try:
                self._stream.spawn(hide_welcome_screen=True)
            except RuntimeError as error:
                cause = str(error).strip().partition("\n")[0]
                raise UserError(f"Rerun's viewer did not start ({cause}). Add -o OUT.png or -o OUT.rrd.") from error
        self._log("/", rerun.ViewCoordinates.RIGHT_HAND_Z_UP)

    def show(
        self,
        grid: VoxelGrid,
        robot: RobotConfig,
        answers: Sequence[Answer],
        detached: Mapping[int, VoxelGrid] | None = None,
        rooms: Sequence[Room] = (),
    ) -> None:
        marks, ground, laid_out = marks_of(answers), ground_map(grid, robot), set(self._eyes)
        self._show_space(_MAP, grid, ground.floor, marks)
        parts = {f"detached_part_{id}": part for id, part in (detached or {}).items()}
        for space, part in parts.items():
            self._show_space(space, part, ground_map(part, robot).floor, [])
        for joined in laid_out - {_MAP, *parts}:
            self._show_space(joined, VoxelGrid(grid.voxel), None, [])
            del self._eyes[joined]
        self._show_rooms(rooms)
        self._show_photos([match.picture for answer in answers for match in answer.matches[:1] if match.picture])
        if laid_out != self._eyes.keys():
            self._lay_out()
        self._log("grid", self._rerun.Image(colour_cells(ground.cells[::-1])))
        self._show_marks(marks, (ground.floor or 0.0) + 2 * grid.voxel)
        if self._output:
            with replacing(self._output) as stream:
                stream.write(self._bytes.read() or b"")

    def _show_space(self, space: str, grid: VoxelGrid, floor: float | None, marks: list[Mark]) -> None:
        rr, voxels, kept = self._rerun, grid.occupied(), np.zeros(0, bool)
        if len(voxels):
            centres, cutaway = grid.centres(voxels["cell"]), Cutaway(grid, floor)
            kept = cutaway.keeps(centres, None, marks)
            if space not in self._eyes:
                azimuth = cutaway.best_azimuth(marks) if self._eye.azimuth is None else self._eye.azimuth
                self._eyes[space] = _overview(centres, azimuth, self._eye.elevation)
        for name, part in (("voxels", voxels[kept]), ("overhead", voxels[~kept])):
            self._log(f"{space}/{name}", rr.VoxelGridMap(part["cell"], [grid.voxel] * 3, colors=part["colour"]))
        self._log(f"{space}/trail", rr.LineStrips3D(trail_runs(grid.trail), colors=[TRAIL_COLOUR], radii=0.012))

    def _lay_out(self) -> None:
        """Each detached part has a view of its own under the map's, since they share no frame."""
        from rerun import blueprint

        def view(space: str, name: str, background: Colour) -> Any:
            return blueprint.Spatial3DView(
                contents=f"{space}/**",
                name=name,
                background=background,
                overrides={f"{space}/overhead": blueprint.EntityBehavior(visible=False)},
                eye_controls=self._eyes.get(space),
            )

        plan = blueprint.Spatial2DView(origin="grid", name="2D grid")
        side = blueprint.Vertical(
            plan, blueprint.Spatial2DView(origin="pictures", name="Best matches"), row_shares=[3, 1]
        )
        layout: Any = blueprint.Horizontal(view(_MAP, "3D map", BACKGROUND), side, column_shares=[3, 1])
        names = {space: f"{space.replace('_', ' ').capitalize()}: not in the map" for space in self._eyes}
        if parts := [view(space, name, _DETACHED_BACKGROUND) for space, name in names.items() if space != _MAP]:
            layout = blueprint.Vertical(layout, blueprint.Grid(*parts), row_shares=[3, 2])
        panels = blueprint.TimePanel(state="hidden"), blueprint.SelectionPanel(state="collapsed")
        self._stream.send_blueprint(blueprint.Blueprint(layout, *panels))

    def _show_marks(self, marks: list[Mark], goal_height: float) -> None:
        boxes = self._rerun.Boxes3D(
            centers=_rows([mark.match.position for mark in marks]),
            sizes=_rows([mark.match.size for mark in marks]),
            colors=_rows([mark.colour for mark in marks]).astype(np.uint8),
            labels=[f"{mark.caption} {mark.match.score:.2f}" for mark in marks],
            show_labels=True,
            fill_mode="majorwireframe",
            radii=0.008,
        )
        x, y, yaw = _rows([mark.match.goal for mark in marks if mark.match.goal]).T
        goals = self._rerun.Arrows3D(
            origins=np.column_stack([x, y, np.full(len(x), goal_height)]),
            vectors=_GOAL_ARROW_M * np.column_stack([np.cos(yaw), np.sin(yaw), np.zeros(len(x))]),
            colors=_rows([mark.colour for mark in marks if mark.match.goal]).astype(np.uint8),
            radii=0.04,
        )
        self._log("map/matches", boxes)
        self._log("map/goals", goals)

    def _show_rooms(self, rooms: Sequence[Room]) -> None:
        outlines = [np.insert(room.outline, 2, room.position[2] + 0.1, axis=1) for room in rooms]
        colours, names = _rows([room.colour for room in rooms]).astype(np.uint8), [room.name for room in rooms]
        self._log(
            "map/rooms", self._rerun.LineStrips3D(outlines, colors=colours, labels=names, show_labels=True, radii=0.02)
        )

    def _show_photos(self, jpegs: list[bytes]) -> None:
        tiles = [np.asarray(ImageOps.pad(Image.open(io.BytesIO(jpeg)).convert("RGB"), _PHOTO_SIZE)) for jpeg in jpegs]
        self._log("pictures", self._rerun.Image(np.hstack(tiles or [np.zeros((1, 1, 3), np.uint8)])))

    def _log(self, path: str, archetype: Any) -> None:
        self._stream.log(path, archetype, static=True, strict=True)


def _overview(centres: Array, azimuth: float, elevation: float) -> Any:
    """An eye that looks down into all of them."""
    from rerun import blueprint

    low, high = centres.min(axis=0), centres.max(axis=0)
    middle, reach = (low + high) / 2, max(float(np.linalg.norm(high - low)), 6.0)
    level = max(np.cos(elevation), 0.01)  # straight down, the view would have no "up"
    eye = middle + 1.15 * reach * np.array([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)])
    return blueprint.EyeControls3D(position=eye, look_target=middle, eye_up=(0, 0, 1))


def _rows(triples: Sequence[Sequence[float]]) -> Array:
    return np.array(triples, float).reshape(-1, 3)
