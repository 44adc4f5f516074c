"""The truth, the map and their difference, side by side."""

import colorsys
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.evaluation.protocol import Evaluation
from freeocc_ros.evaluation.scores import find
from freeocc_ros.evaluation.truth import Truth
from freeocc_ros.navigation.ground import ground_map
from freeocc_ros.viewing.comparison import Panel, write_comparison
from freeocc_ros.viewing.marks import caption_of

_GREY = (176, 182, 192)
_OUTCOMES = {
    "right": _GREY,
    "wrong class": (250, 208, 110),
    "missed": (60, 140, 255),
    "called free": (230, 60, 255),
    "ghost in free space": (255, 70, 60),
}
_NAMED_CLASSES = 22


def write_evaluation(path: Path, evaluation: Evaluation, robot: RobotConfig) -> None:
    truth, scores, voxels = evaluation.truth, evaluation.scores, evaluation.grid.occupied()
    if not len(voxels):
        raise UserError("The map has no occupied voxels, so there is nothing to draw.")
    sizes = np.bincount(truth.label[truth.label >= 0], minlength=len(truth.classes.lines))
    by_size = np.argsort(-sizes, kind="stable")
    palette = np.array([_GREY] * (len(sizes) + 1), np.uint8)  # the last is for no class
    palette[by_size] = [_distinct_colour(rank) for rank in range(len(sizes))]
    named = [line for line in by_size[:_NAMED_CLASSES] if sizes[line]]
    key = [(caption_of(truth.classes.lines[line]), tuple(palette[line].tolist())) for line in named]

    colours = voxels["colour"] if evaluation.label is None else palette[evaluation.label]
    detail = f"IoU {scores.iou:.1f}" + ("" if scores.miou is None else f", mIoU {scores.miou:.1f}")
    panels = [
        Panel("Truth", f"{len(truth.occupied):,} voxels", truth.occupied, palette[truth.label], key),
        Panel("Map", detail, voxels["cell"], colours, []),
        Panel("Difference", "", *_differences(truth, evaluation), list(_OUTCOMES.items())),
    ]
    write_comparison(path, evaluation.grid, ground_map(evaluation.grid, robot).floor, panels)


def _differences(truth: Truth, evaluation: Evaluation) -> tuple[Array, Array]:
    cells = evaluation.grid.occupied()["cell"]
    hits, ghosts = find(truth.occupied, cells), truth.free[find(truth.free, cells) >= 0]
    colours = np.tile(np.array(_OUTCOMES["right"], np.uint8), (len(hits) + len(ghosts), 1))
    on_surface = colours[: len(hits)]
    if evaluation.label is not None:
        on_surface[(truth.label >= 0) & (evaluation.label[hits] != truth.label)] = _OUTCOMES["wrong class"]
    on_surface[hits < 0] = _OUTCOMES["missed"]
    on_surface[find(truth.occupied, evaluation.grid.free_cells()) >= 0] = _OUTCOMES["called free"]
    colours[len(hits) :] = _OUTCOMES["ghost in free space"]
    return np.vstack([truth.occupied, ghosts]), colours


def _distinct_colour(rank: int) -> list[int]:
    """The largest classes, which are mostly the building itself, are pale."""
    saturation = 0.25 if rank < 3 else (0.8, 0.55)[rank % 2]
    return [round(255 * value) for value in colorsys.hsv_to_rgb((0.1 + 0.382 * rank) % 1, saturation, 1 - rank % 3 / 9)]
