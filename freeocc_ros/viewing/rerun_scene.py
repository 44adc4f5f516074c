"""The map in Rerun: in a window, or as a recording to open elsewhere."""

import os
import sysconfig
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.occupancy.ground import ground_map
from freeocc_ros.query.answers import Answer
from freeocc_ros.storage.files import replacing
from freeocc_ros.viewing.canvas import BACKGROUND
from freeocc_ros.viewing.cutaway import Cutaway
from freeocc_ros.viewing.marks import TRAIL_COLOUR, Mark, marks_of, trail_runs
from freeocc_ros.viewing.plan import colour_cells

_GOAL_ARROW_M = 0.4


class RerunScene:
    """Everything is logged as static, so each `show` replaces the last and a long run needs no more memory."""

    def __init__(self, output: Path | None) -> None:
        """With no output, it opens a window."""
        if not find_spec("rerun"):
            raise UserError("This needs Rerun: pip install rerun-sdk. To draw a picture instead, add -o OUT.png.")
        import rerun

        self._rerun, self._output = rerun, output
        self._stream = rerun.RecordingStream("freeocc")
        self._laid_out = False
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

    def show(self, grid: VoxelGrid, robot: RobotConfig, answers: Sequence[Answer]) -> None:
        rr, marks, voxels = self._rerun, marks_of(answers), grid.occupied()
        centres, ground = grid.centres(voxels["cell"]), ground_map(grid, robot)
        kept = np.zeros(0, bool)
        if len(voxels):
            cutaway = Cutaway(grid, ground.floor)
            kept = cutaway.keeps(centres, None, marks)
            if not self._laid_out:
                self._lay_out(centres, cutaway.best_azimuth(marks))
        for path, part in (("map/voxels", voxels[kept]), ("map/overhead", voxels[~kept])):
            self._log(path, rr.VoxelGridMap(part["cell"], [grid.voxel] * 3, colors=part["colour"]))
        self._log("map/trail", rr.LineStrips3D(trail_runs(grid.trail), colors=[TRAIL_COLOUR], radii=0.012))
        self._log("grid", rr.Image(colour_cells(ground.cells[::-1])))
        self._show_marks(marks, (ground.floor or 0.0) + 2 * grid.voxel)
        if self._output:
            with replacing(self._output) as stream:
                stream.write(self._bytes.read() or b"")

    def _lay_out(self, centres: Array, azimuth: float) -> None:
        """The first view looks down into the whole map."""
        from rerun import blueprint

        low, high = centres.min(axis=0), centres.max(axis=0)
        middle, reach = (low + high) / 2, max(float(np.linalg.norm(high - low)), 6.0)
        eye = middle + reach * np.array([0.55 * np.cos(azimuth), 0.55 * np.sin(azimuth), 1.0])
        view = blueprint.Spatial3DView(
            contents="map/**",
            name="3D map",
            background=BACKGROUND,
            overrides={"map/overhead": blueprint.EntityBehavior(visible=False)},
            eye_controls=blueprint.EyeControls3D(position=eye, look_target=middle, eye_up=(0, 0, 1)),
        )
        layout = blueprint.Horizontal(
            view, blueprint.Spatial2DView(origin="grid", name="2D grid"), column_shares=[3, 1]
        )
        panels = blueprint.TimePanel(state="hidden"), blueprint.SelectionPanel(state="collapsed")
        self._stream.send_blueprint(blueprint.Blueprint(layout, *panels))
        self._laid_out = True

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

    def _log(self, path: str, archetype: Any) -> None:
        self._stream.log(path, archetype, static=True, strict=True)


def _rows(triples: Sequence[Sequence[float]]) -> Array:
    return np.array(triples, float).reshape(-1, 3)
